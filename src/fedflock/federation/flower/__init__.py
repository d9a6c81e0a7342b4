"""Flower as the line between a coordinator and its sites."""
