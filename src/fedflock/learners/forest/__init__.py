"""A random forest for signals and feature tables, grown from histograms that add up over sites."""
