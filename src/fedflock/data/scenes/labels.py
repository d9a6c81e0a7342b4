"""Renaming the classes of scenes, and the one label by which a scene is dealt into splits."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from fedflock.data.catalogue import Catalogue, labels_in
from fedflock.errors import FedflockError


def relabel_scenes(catalogue: Catalogue, renames: Mapping[str, str]) -> Catalogue:
    """A class renamed to "" loses its boxes or becomes void; its images stay.

    A scene's own label is its rarest class, so that rare classes reach every split. Rarity is
    counted within its site, which then deals alike whether it is alone or simulated.
    """
    if renames:
        catalogue = _rename(catalogue, renames)
    shown = [(sample, labels_in(catalogue, sample)) for sample in catalogue.samples]
    counts = Counter((sample.site, label) for sample, labels in shown for label in labels)
    samples = []
    for sample, labels in shown:
        _, rarest = min(((counts[sample.site, name], name) for name in labels), default=(0, ""))
        samples.append(replace(sample, label=rarest))
    return replace(catalogue, samples=samples)


def _rename(catalogue: Catalogue, renames: Mapping[str, str]) -> Catalogue:
    samples = [
        replace(
            sample,
            boxes=tuple(
                box._replace(label=label)
                for box in sample.boxes
                if (label := renames.get(box.label, box.label))
            ),
        )
        for sample in catalogue.samples
    ]
    renamed = {value: renames.get(name, name) for value, name in catalogue.mask_labels.items()}
    mask_labels = {value: name for value, name in renamed.items() if name}
    result = replace(catalogue, samples=samples, mask_labels=mask_labels)
    if catalogue.labels and not result.labels:
        raise FedflockError("The label map drops every label: keep at least one.")
    return result
