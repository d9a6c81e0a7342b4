"""The settings and their limits. docs/settings.md says what each one does."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from fedflock.data.feature_tables import TableColumns
from fedflock.data.partition import Method
from fedflock.data.scene_options import SceneOptions
from fedflock.data.splits import Unit
from fedflock.errors import unknown_name
from fedflock.features.faces import FinderName
from fedflock.features.preprocessing import MAX_SIZE, Crop
from fedflock.features.scenes import MAX_SIDE, MAX_VIEWS
from fedflock.federation.remote.settings import FederationSettings, PrivacySettings
from fedflock.federation.strategies import ServerSettings
from fedflock.records import Auto, Names, Record
from fedflock.search.spaces import Dimension
from fedflock.settings.pipeline import PipelineSettings

FORMAT = 1
MAX_SITES = 10_000

Count = Annotated[int, Field(ge=1, le=100_000)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(gt=0, lt=1)]


class DataSettings(TableColumns, SceneOptions):
    layout: str = ""
    label_map: dict[str, str] = Field(default_factory=dict)
    test_share: Share = 0.2
    validation_share: Share = 0.1


class PartitionSettings(Record):
    method: Method | Auto = "auto"
    alpha: Positive = 0.5
    divide: Annotated[int, Field(ge=1, le=MAX_SITES)] | Auto = "auto"


class ImageSettings(Record):
    crop: Crop | Auto = "auto"
    size: Annotated[int, Field(ge=8, le=MAX_SIZE)] | Auto = "auto"
    grey: bool | Auto = "auto"
    finder: FinderName | Auto = "auto"


class SceneSettings(Record):
    backbone: str = "mobilenetv3_large_100.ra_in1k"
    width: Annotated[int, Field(ge=32, le=MAX_SIDE, multiple_of=32)] | Auto = "auto"
    height: Annotated[int, Field(ge=32, le=MAX_SIDE, multiple_of=32)] | Auto = "auto"
    stride: Literal[4, 8, 16] | Auto = "auto"
    views: Annotated[int, Field(ge=1, le=MAX_VIEWS)] | Auto = "auto"


class SignalSettings(Record):
    channels: Names = Field(default_factory=list)
    window: Annotated[int, Field(ge=2, le=600)] | Auto = "auto"
    features: Literal["rich", "paper"] = "rich"


class ForestSettings(Record):
    trees: int = Field(100, ge=1, le=500)
    depth: int = Field(10, ge=1, le=16)
    min_leaf: Count | Auto = "auto"
    balance: bool = True
    pooled: bool = False


class HeadSettings(Record):
    backbones: Names = Field(
        ["mobilenetv3_large_100.ra_in1k", "vit_small_patch14_dinov2.lvd142m"], min_length=1
    )
    penalty: Positive | Auto = "auto"
    mirror: bool | Auto = "auto"
    balance: bool = False


class NetworkSettings(Record):
    model: str = "small"
    pretrained: bool = True
    width: Annotated[int, Field(ge=1, le=512)] | Auto = "auto"
    dense: int = Field(0, ge=0, le=8192)
    dropout: float = Field(0.0, ge=0, lt=1)
    optimiser: Literal["muon", "adamw", "adam", "sgd"] | Auto = "auto"
    learning_rate: Positive | Auto = "auto"
    momentum: float = Field(0.9, ge=0, lt=1)
    weight_decay: float = Field(0.05, ge=0)
    batch_size: Count | Auto = "auto"
    local_epochs: Annotated[float, Field(gt=0, le=1000)] | Auto = "auto"
    rounds: Count | Auto = "auto"
    schedule: Literal["linear", "cosine", "exponential", "constant", "plateau"] = "linear"
    plateau_patience: Count = 3
    patience: int = Field(0, ge=0)
    augment: float = Field(1.0, ge=0, le=3)
    turn_only: bool = False
    mirror: bool | Auto = "auto"
    balance: float = Field(0.0, ge=0, le=1)
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    precision: Literal["float32", "bfloat16"] | Auto = "auto"
    threads: Annotated[int, Field(ge=1, le=256)] | Auto = "auto"


class SearchSettings(Record):
    method: str = "auto"
    trials: Annotated[int, Field(ge=1, le=10_000)] | Auto = "auto"
    scope: Literal["federation", "site"] = "federation"
    halving: bool = True
    objective: Literal["loss", "error"] = "loss"
    size_weight: float = Field(0.0, ge=0, lt=1)
    options: dict[str, Any] = Field(default_factory=dict)
    space: dict[str, Dimension] | Auto = "auto"

    @field_validator("method")
    @classmethod
    def _known(cls, name: str) -> str:
        from fedflock.search import SAMPLERS

        if name.lower() not in (known := ("auto", "none", *SAMPLERS)):
            raise unknown_name("search method", name, known)
        return name.lower()


class Settings(Record):
    format: Literal[1] = 1
    seed: int = Field(0, ge=0, lt=2**31)
    learner: Literal["head", "network", "forest", "detector", "segmenter", "pipeline"] | Auto = (
        "auto"
    )
    sites: Annotated[int, Field(ge=1, le=MAX_SITES)] | Auto = "auto"
    split: Unit | Auto = "auto"
    folds: Annotated[int, Field(ge=1, le=20)] | Auto = "auto"
    budget: Positive | Literal["none"] = "none"
    init: str = ""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    workers: Annotated[int, Field(ge=1, le=1024)] | Auto = "auto"
    alone: Annotated[float, Field(ge=0, le=1)] | Auto = "auto"
    data: DataSettings = Field(default_factory=DataSettings)
    partition: PartitionSettings = Field(default_factory=PartitionSettings)
    image: ImageSettings = Field(default_factory=ImageSettings)
    scene: SceneSettings = Field(default_factory=SceneSettings)
    signal: SignalSettings = Field(default_factory=SignalSettings)
    forest: ForestSettings = Field(default_factory=ForestSettings)
    head: HeadSettings = Field(default_factory=HeadSettings)
    network: NetworkSettings = Field(default_factory=NetworkSettings)
    pipeline: PipelineSettings = Field(default_factory=PipelineSettings)
    server: ServerSettings = Field(default_factory=ServerSettings)
    search: SearchSettings = Field(default_factory=SearchSettings)
    federation: FederationSettings = Field(default_factory=FederationSettings)
    privacy: PrivacySettings = Field(default_factory=PrivacySettings)
