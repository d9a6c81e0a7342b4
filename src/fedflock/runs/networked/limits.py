"""What a site holds every request to: a short one must not claim gigabytes, hours or a download.

Limits go by the kinds and names of a request's parts, so they hold for requests added later too.
"""

import math
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from fedflock.features.pyramids import PyramidSource, load_pyramid
from fedflock.federation.privacy.policy import Policy
from fedflock.federation.remote.letters import Refusal, cells_of
from fedflock.federation.seam import Request
from fedflock.records import Record
from fedflock.settings import Settings
from fedflock.settings.defaults import BUILT_IN_MODELS

_MOST_TAPS = 64
_MOST_CELLS = 32
_MOST_OFFSETS = 1000
_BYTES_PER_CHANNEL = 40
"""About ten layers' outputs in float32, for each cell of a network's finest map."""
_IMAGES_WITHOUT_GRADIENTS = 4
"""A request that only measures takes about the memory of a batch this large."""


class Holding(NamedTuple):
    """A site's part in a run."""

    samples: int
    classes: int
    may_train: bool = True


def check_limits(request: Request, policy: Policy, holding: Holding) -> None:
    """Cheap checks come first: the later ones load models."""
    fields, cells = dict(request), cells_of(request)
    if len(set(cells)) < len(cells) or len(cells) > _MOST_CELLS:
        raise Refusal("request", "A request names a cell twice, or too many cells.")
    if len(fields.get("taps", ())) > _MOST_TAPS:
        raise Refusal("request", "A request names too many layers.")
    if len(request.arrays.get("offsets", ())) > _MOST_OFFSETS:
        raise Refusal("request", "A request rates too many candidates.")
    if fields.get("epochs", 0) > policy.max_epochs:
        raise Refusal("policy", f"{fields['epochs']:g} local epochs are above policy.max_epochs.")
    for name, value in _nested_fields(request):
        if name in ("size", "patch") and value > policy.max_size:
            raise Refusal("policy", f"Images of {value} pixels are above policy.max_size.")
        if name in ("model", "backbone") and not _is_allowed(value, policy):
            raise Refusal("model", f"The model {value!r} is not in policy.models.")
        if name == "classes" and value > holding.classes + 1:  # One more stands for no object.
            raise Refusal("request", "The network has more labels than the run.")
    if (megabytes := _batch_bytes(fields, holding.samples) // 10**6) > policy.max_batch_megabytes:
        raise Refusal("policy", f"A batch of {megabytes:,} MB is above policy.max_batch_megabytes.")
    _check_networks(request)


def _nested_fields(record: Record) -> Iterator[tuple[str, Any]]:
    for name, value in record:
        yield name, value
        for part in value if isinstance(value, tuple) else [value]:
            if isinstance(part, Record):
                yield from _nested_fields(part)


def _is_allowed(model: str, policy: Policy) -> bool:
    # A colon or slash would send timm to a repository or folder of the coordinator's choice.
    patterns = (*_usual_models(), *policy.models)
    return not {":", "/"} & set(model) and any(fnmatchcase(model, each) for each in patterns)


@lru_cache
def _usual_models() -> tuple[str, ...]:
    usual = Settings()
    pretrained = *usual.head.backbones, usual.scene.backbone, usual.pipeline.backbone
    return "none", *BUILT_IN_MODELS, *pretrained


def _batch_bytes(fields: dict[str, Any], samples: int) -> int:
    """Roughly, for scenes. Other images are bounded by `policy.max_size`."""

    def working(cells: int, network: Any) -> int:
        return _BYTES_PER_CHANNEL * cells * (network.width + network.classes)

    images = min(fields.get("batch_size", _IMAGES_WITHOUT_GRADIENTS), samples)
    if "source" in fields:
        decoder = fields["architecture"]
        given = 4 * sum(map(math.prod, decoder.maps))
        return images * (given + working(math.prod(decoder.maps[0][:2]), decoder))
    if frame := fields.get("frame"):  # SegNet halves its input at once.
        return images * working(frame.width * frame.height // 4, fields["architecture"])
    if fields.get("segnet") and (frame := fields["design"].segnet):
        return working(frame.width * frame.height // 4, fields["segnet"])
    return 0


def _check_networks(request: Request) -> None:
    """A network is as large as the weights that came with it, and fits what it will be shown."""
    fields = dict(request)
    for name, shape in fields.items():
        if hasattr(shape, "build"):
            weights = request.arrays.get("weights" if name == "architecture" else f"{name}/weights")
            if weights is None or weights.shape != (_count_weights(shape),):
                raise Refusal("request", "The weights do not fit the network.")
    source = fields.get("source")
    if (
        isinstance(source, PyramidSource)
        and load_pyramid(source).shapes != fields["architecture"].maps
    ):
        raise Refusal("request", "The network does not fit its backbone.")


@lru_cache(maxsize=64)
def _count_weights(shape: Any) -> int:
    """Without allocating them."""
    import torch

    with torch.device("meta"):
        return sum(weights.numel() for weights in shape.build().parameters())
