"""Gradient training of a small CNN, a paper's network or any timm model."""
