"""Models on cameras, videos and signal streams."""

from fedflock.inference.live.watching import watch

__all__ = ["watch"]
