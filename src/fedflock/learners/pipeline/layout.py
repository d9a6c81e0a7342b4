"""From a run's settings to the pipeline's design, and to the head's training."""

from fedflock.data.overview import Overview
from fedflock.features.pipeline.design import SEGNET_STRIDE, Description, Design
from fedflock.features.preprocessing import Preprocessing
from fedflock.features.scenes import Frame
from fedflock.records import unless_auto
from fedflock.settings import NetworkSettings, SearchSettings, Settings

_REGIONS_PER_BATCH = 64
_HEAD_DROPOUT = 0.2


def lay_out(settings: Settings, data: Overview) -> tuple[Frame | Preprocessing, Design]:
    """Where the images allow it, regions are cut from a frame twice as fine as SegNet's."""
    pipeline = settings.pipeline
    patch, size = unless_auto(pipeline.patch, 0), unless_auto(pipeline.size, 0)
    description = Description(backbone=pipeline.backbone, patch=patch, textures=pipeline.textures)
    if data.task == "images":
        design = Design(task="images", segnet=None, description=description)
        return Preprocessing(size=patch), design
    sides = size * min(data.aspect, 1), size / max(data.aspect, 1)
    width, height = (SEGNET_STRIDE * max(round(side / SEGNET_STRIDE), 1) for side in sides)
    design = Design(
        task=data.task,
        segnet=Frame(width=width, height=height),
        description=None if pipeline.head == "none" else description,
    )
    zoom = 2 if data.short_side > 1.5 * min(width, height) else 1
    return Frame(width=zoom * width, height=zoom * height), design


def head_settings(settings: Settings, regions_per_image: float) -> Settings:
    """As the round loop reads them. The run's own `network` and `search` are SegNet's."""
    network = NetworkSettings(
        optimiser="adamw",
        learning_rate=settings.pipeline.head_learning_rate,
        rounds=settings.pipeline.head_rounds,
        batch_size=max(round(_REGIONS_PER_BATCH / regions_per_image), 1),
        local_epochs=1,
        dropout=_HEAD_DROPOUT,
        precision="float32",
    )
    search = SearchSettings(method="none", space={})
    return settings.model_copy(update={"network": network, "search": search})
