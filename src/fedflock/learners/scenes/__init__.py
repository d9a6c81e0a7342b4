"""Detectors and segmenters: a small decoder, trained on a frozen backbone's cached maps."""
