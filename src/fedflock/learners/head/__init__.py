"""Linear heads on frozen features, solved exactly from sums (as in Fed3R, arXiv 2406.01116)."""
