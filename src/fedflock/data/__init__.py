"""Users' files -> samples with label, subject and site."""

from fedflock.data.catalogue import Catalogue, Part, Sample, Skipped
from fedflock.data.reader import read

__all__ = ["Catalogue", "Part", "Sample", "Skipped", "read"]
