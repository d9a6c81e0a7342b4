"""The peer: Flower's simulation with Optuna, as a careful user would write it. No fedflock here."""
