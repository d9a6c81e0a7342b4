"""Sites for held-out images that name none, as where a publisher keeps one test set for all."""

from dataclasses import replace

import numpy as np
from PIL import Image

from fedflock.arrays import Floats
from fedflock.data.catalogue import Catalogue, Sample
from fedflock.data.images import UnreadableImage, decode, read_bytes
from fedflock.threads import on_all_cores

_SIDE = 16
_MOST_COMPARED = 2000


def lend_sites(catalogue: Catalogue) -> Catalogue:
    """Each goes to the site with the likest image, which for fixed cameras is its own.

    This changes who scores an image, and so the figures by site, but not the total.
    """
    known = [sample for sample in catalogue.samples if sample.site]
    homeless = [s for s in catalogue.samples if not s.site and s.part in ("val", "test")]
    if not known or not homeless:
        return catalogue
    known = known[:: len(known) // _MOST_COMPARED + 1]
    views = np.stack(list(on_all_cores(_thumbnail, known)))
    sites = {
        sample.path: known[int(np.argmax(views @ view))].site
        for sample, view in zip(homeless, on_all_cores(_thumbnail, homeless), strict=True)
    }
    samples = [replace(s, site=sites[s.path]) if s.path in sites else s for s in catalogue.samples]
    note = (
        f"Held-out images that name no site ({len(homeless):,}) go to the site whose images they "
        "most resemble."
    )
    return replace(catalogue, samples=samples, notes=[*catalogue.notes, note])


def _thumbnail(sample: Sample) -> Floats:
    """Of unit length about its mean, so that products are correlations whatever the light."""
    try:
        image = Image.fromarray(decode(read_bytes(sample.path), min_side=_SIDE))
    except UnreadableImage:  # It is named and left out when the images are read.
        return np.zeros(_SIDE**2, np.float32)
    grey = np.asarray(image.convert("L").resize((_SIDE, _SIDE), Image.Resampling.BOX), np.float32)
    centred = grey.ravel() - grey.mean()
    return centred / (np.linalg.norm(centred) + 1e-6)
