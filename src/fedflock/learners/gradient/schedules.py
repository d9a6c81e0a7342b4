"""Learning-rate schedules, as a factor at each point of training from 0 to 1."""

import math

_WARM_UP = 0.05
_LAST_EXPONENTIAL_FACTOR = 0.3
_DECAY = 0.7
"""The linear schedule holds its peak, then falls over this last share of training."""


def rate_factor(schedule: str, progress: float) -> float:
    if schedule in ("constant", "plateau"):
        return 1.0
    if schedule == "exponential":
        return float(_LAST_EXPONENTIAL_FACTOR**progress)
    rising = 0.1 + progress / _WARM_UP
    if schedule == "cosine":
        return min(rising, (1 + math.cos(math.pi * progress)) / 2)
    return min(rising, 1.0, (1 - progress) / _DECAY)
