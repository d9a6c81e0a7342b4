"""Swarm optimisers on NumPy: `ask` and `tell` over the box [-1, 1]^d."""

from fedflock.search.swarms.catalogue import SWARMS, method
from fedflock.search.swarms.swarm import Method, Relay, Swarm

__all__ = ["SWARMS", "Method", "Relay", "Swarm", "method"]
