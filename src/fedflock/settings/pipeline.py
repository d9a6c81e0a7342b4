"""The settings of the FP-SFOA pipeline, and their defaults."""

import math
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from fedflock.data.overview import Overview
from fedflock.errors import FedflockError
from fedflock.records import Auto, Record, unless_auto

if TYPE_CHECKING:
    from fedflock.settings.schema import Settings

BACKBONE = "resnet18.a1_in1k"

_SEGNET_SIZE = 224
_REGION_PATCH = 45
"""The backbone enlarges it to 64 pixels, which its strides divide."""
_IMAGE_PATCH = 112
_STEPS_PER_ROUND = 10
_IMAGES_SEEN = 40_000
_MUON_RATE = 8e-3


class PipelineSettings(Record):
    """SegNet's training follows `network`, and both stages' aggregation follows `server`."""

    size: Annotated[int, Field(ge=32, le=640)] | Auto = "auto"
    keep_segnet: bool = False
    patch: Annotated[int, Field(ge=16, le=512)] | Auto = "auto"
    textures: bool = True
    backbone: str = BACKBONE
    head: Literal["dqn", "softmax", "none"] = "dqn"
    head_width: int = Field(128, ge=1, le=4096)
    head_rounds: int = Field(20, ge=1, le=100_000)
    head_learning_rate: float = Field(1e-3, gt=0)
    discount: float = Field(0.1, ge=0, lt=1)
    exploration: float = Field(0.5, ge=0, le=1)
    replay: int = Field(4096, ge=1, le=1_000_000)
    population: int = Field(12, ge=3, le=100)
    iterations: int = Field(25, ge=0, le=1000)


def decide_pipeline(settings: "Settings", data: Overview) -> dict[str, Any]:
    """Values for the settings that are left at "auto"."""
    _refuse_conflicts(settings, data)
    samples, sites = 0.7 * data.samples, unless_auto(settings.sites, 1)
    batch_size = unless_auto(settings.network.batch_size, 8)
    local_epochs = min(max(round(_STEPS_PER_ROUND * batch_size * sites / samples, 2), 0.01), 1)
    epochs = min(max(_IMAGES_SEEN / samples, 10), 100)
    long_side = round(data.short_side * max(data.aspect, 1 / data.aspect))
    is_muon = settings.network.optimiser in ("auto", "muon")
    is_plain_mean = settings.server.strategy in ("caviar", "fedavg", "fedprox")
    unsearched = {} if _is_searched(settings) else {"search.method": "none", "search.space": {}}
    return unsearched | {
        "alone": 0,
        "pipeline.size": min(max(long_side, 32), _SEGNET_SIZE),
        "pipeline.patch": _IMAGE_PATCH if data.task == "images" else _REGION_PATCH,
        "network.width": 32,
        "network.learning_rate": _MUON_RATE if is_muon else "auto",
        # Sites that lack each other's labels water down each other's progress.
        "server.learning_rate": 1.5 if sites > 2 and is_plain_mean else "auto",
        "network.optimiser": "muon",
        "network.batch_size": batch_size,
        "network.local_epochs": local_epochs,
        "network.rounds": math.ceil(
            epochs / unless_auto(settings.network.local_epochs, local_epochs)
        ),
    }


def _is_searched(settings: "Settings") -> bool:
    """Only when asked, as the paper has no search."""
    search = settings.search
    asked = search.method != "auto" or search.trials != "auto" or search.space not in ("auto", {})
    return asked and search.method != "none"


def _refuse_conflicts(settings: "Settings", data: Overview) -> None:
    pipeline = settings.pipeline
    if settings.privacy.epsilon != "none":
        raise FedflockError("The pipeline has no differential privacy: drop privacy.epsilon.")
    if "network.width" in unless_auto(settings.search.space, {}):
        raise FedflockError("SegNet's network.width is not tunable: remove its range.")
    if settings.search.scope == "site":
        raise FedflockError("The pipeline has no search at each site: drop search.scope.")
    if _is_searched(settings) and (data.task == "images" or pipeline.keep_segnet):
        raise FedflockError("A pipeline's search tunes SegNet, and this run trains none: drop it.")
    if pipeline.keep_segnet and not settings.init:
        raise FedflockError("pipeline.keep_segnet needs the run to take SegNet from: give --init.")
    if data.task == "images" and pipeline.head == "none":
        raise FedflockError("Class folders need a head: set pipeline.head to dqn or softmax.")
    if data.task == "images" and settings.init:
        raise FedflockError(
            "--init gives a pipeline its SegNet, which class folders skip: drop it."
        )
