"""Exported models on files. Imports no torch."""
