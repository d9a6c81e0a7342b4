"""When samples that break their data set's pattern may be left out rather than stop the run."""

from collections.abc import Sequence

from fedflock.data.catalogue import Sample


def are_few(strays: int, kept: int) -> bool:
    """Allow a tenth of the samples, or two in a small set."""
    return strays < kept and strays <= max(2, (strays + kept) // 10)


def can_leave_out(strays: Sequence[Sample], kept: Sequence[Sample]) -> bool:
    """Allow a few strays, unless a whole label or a given part would go with them."""
    return (
        are_few(len(strays), len(kept))
        and {sample.label for sample in strays} <= {sample.label for sample in kept}
        and {sample.part for sample in strays} <= {sample.part for sample in kept}
    )
