"""Make data sets of empty files, which is enough because listing decodes nothing."""

from pathlib import Path


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def column(catalogue, *fields):
    """Give the samples' values for some fields, by file name."""
    return {
        Path(sample.path).name: " ".join(str(getattr(sample, field)) for field in fields)
        for sample in catalogue.samples
    }


def skipped_names(catalogue):
    return [entry.name for entry in catalogue.skipped]
