"""The fixed set of requests that a site answers, and the limits that it holds them to.

A learner's new request crosses the network once it is listed here. The contract tests fail until
it is.
"""

import subprocess
import sys
from fnmatch import fnmatchcase
from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple

from pydantic import ValidationError

from fedflock.arrays import Arrays
from fedflock.errors import FedflockError
from fedflock.features.backbones import backbone_path
from fedflock.federation.privacy.policy import Policy
from fedflock.federation.remote.letters import Question, Refusal, cells_of
from fedflock.federation.seam import Request
from fedflock.settings import HeadSettings
from fedflock.settings.defaults import BUILT_IN_MODELS

_MOST_TAPS = 64
_MOST_CELLS = 32
_EXPORT = """
import sys
from fedflock.features.backbones import load_backbone
try:
    load_backbone(sys.argv[1], int(sys.argv[2]))
except Exception as error:
    sys.exit(str(error))
"""


class Kind(NamedTuple):
    module: str
    """Imported only when asked for, so that a run of heads loads no torch."""
    trains: bool
    """If so, a site that only evaluates refuses it."""


REQUESTS = {
    "CountSamples": Kind("fedflock.learners.census", trains=False),
    "ProbeFaces": Kind("fedflock.learners.census", trains=False),
    "SumFeatures": Kind("fedflock.learners.head.requests", trains=True),
    "SumScores": Kind("fedflock.learners.head.requests", trains=True),
    "SumSlopes": Kind("fedflock.learners.head.requests", trains=True),
    "ScoreHeads": Kind("fedflock.learners.head.requests", trains=False),
    "ScoreOwnHeads": Kind("fedflock.learners.head.requests", trains=False),
    "Train": Kind("fedflock.learners.network.requests", trains=True),
    "MeasureStatistics": Kind("fedflock.learners.network.requests", trains=True),
    "Score": Kind("fedflock.learners.network.requests", trains=False),
    "CountValues": Kind("fedflock.learners.forest.requests", trains=True),
    "CountBins": Kind("fedflock.learners.forest.requests", trains=True),
    "ScoreTrees": Kind("fedflock.learners.forest.requests", trains=False),
    "GrowOwnTrees": Kind("fedflock.learners.forest.own", trains=True),
    "ScoreOwnTrees": Kind("fedflock.learners.forest.own", trains=False),
}


def admit(question: Question, arrays: Arrays, policy: Policy, *, may_train: bool) -> Request:
    kind = REQUESTS.get(question.kind)
    if kind is None:
        raise Refusal("request", f"There is no request called {question.kind!r}.")
    if kind.trains and not may_train:
        raise Refusal("policy", "This site only evaluates.")
    try:
        request: Request = getattr(import_module(kind.module), question.kind).model_validate(
            question.values | {"arrays": arrays}
        )
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise Refusal("request", f"{question.kind}'s {place} is out of bounds.") from None
    _check_limits(request, policy)
    return request


def _check_limits(request: Request, policy: Policy) -> None:
    """By field name, so that they hold for requests added later too."""
    fields, cells = dict(request), cells_of(request)
    taps, architecture = fields.get("taps", ()), fields.get("architecture")
    size = max(
        (each.size for each in (fields.get("preprocessing"), architecture) if each), default=0
    )
    if len(set(cells)) < len(cells) or len(cells) > _MOST_CELLS or len(taps) > _MOST_TAPS:
        raise Refusal("request", "A request names a cell twice, or too many cells or layers.")
    if size > policy.max_size:
        raise Refusal("policy", f"Images of {size} pixels are above policy.max_size.")
    if fields.get("epochs", 0) > policy.max_epochs:
        raise Refusal("policy", f"{fields['epochs']:g} local epochs are above policy.max_epochs.")
    backbones = {tap.source.backbone for tap in taps}
    allowed = [*BUILT_IN_MODELS, *HeadSettings().backbones, *policy.models]
    for name in backbones | ({architecture.model} if architecture else set()):
        # A colon or slash would send timm to a repository or folder of the coordinator's choice.
        if {":", "/"} & set(name) or not any(fnmatchcase(name, pattern) for pattern in allowed):
            raise Refusal("model", f"The model {name!r} is not in policy.models.")
    if architecture and _count_weights(architecture) != len(request.arrays.get("weights", ())):
        raise Refusal("request", "The weights do not fit the network.")
    for name in backbones:
        _make_backbone(name, size)


@lru_cache(maxsize=64)
def _count_weights(architecture: Any) -> int:
    """Without allocating them: a short request must not be able to claim gigabytes."""
    import torch

    from fedflock.learners.network.models import build

    with torch.device("meta"):
        return sum(weights.numel() for weights in build(architecture).parameters())


def _make_backbone(name: str, size: int) -> None:
    """In a child process, which takes torch's memory with it when it ends."""
    if not backbone_path(name, size).exists():
        command = [sys.executable, "-P", "-c", _EXPORT, name, str(size)]
        child = subprocess.run(command, capture_output=True, text=True, check=False)
        if child.returncode:
            raise FedflockError((child.stderr.strip().splitlines() or ["Out of memory."])[-1])
