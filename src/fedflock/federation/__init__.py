"""The seam between a coordinator and its sites. Knows nothing of images or models."""
