"""Counts that add up over sites and folds, and the figures that come from them."""
