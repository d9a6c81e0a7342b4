"""A run: its splits, its folder, its metrics and its report."""
