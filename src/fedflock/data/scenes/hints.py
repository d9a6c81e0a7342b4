"""Why a folder that was probably meant to hold boxes or masks was not read as such."""

from fedflock.data.listing import Listing, extension
from fedflock.data.scenes.tree import names_a_kind, names_annotations
from fedflock.errors import FedflockError


def refuse_missed_annotations(listing: Listing) -> None:
    """Call only where the images have no labels of their own."""
    root = listing.root
    for folder in (root, root.parent):  # As `images/` or as `images/train/`.
        beside = folder.parent.glob("*/") if names_a_kind(folder.name) else ()
        for other in sorted(beside):
            if other != folder and names_annotations(other.name):
                raise FedflockError(
                    f"{root} holds only the images, and {other} may hold their annotations: "
                    f"give {folder.parent}."
                )
    for file in listing.others:
        if extension(file.name) in ("json", "xml") or "annotation" in file.name.lower():
            raise FedflockError(
                f"The images in {root} have no labels, and {file.relative} is in no format that is "
                "read: export boxes as YOLO, COCO or Pascal VOC, or sort the images into a folder "
                "per label."
            )
