"""The fixed set of requests that a site answers.

A learner's new request crosses the network once it is listed here. The contract tests fail until
it is.
"""

import subprocess
import sys
from importlib import import_module
from typing import NamedTuple

from pydantic import ValidationError

from fedflock.arrays import Arrays
from fedflock.errors import FedflockError
from fedflock.features.backbones import backbone_path
from fedflock.federation.privacy.policy import Policy
from fedflock.federation.remote.letters import Question, Refusal
from fedflock.federation.seam import Request
from fedflock.runs.networked.limits import Holding, check_limits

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


def _kinds(module: str, *, training: str = "", testing: str = "") -> dict[str, Kind]:
    path = f"fedflock.learners.{module}"
    return {name: Kind(path, name in training.split()) for name in f"{training} {testing}".split()}


REQUESTS = {
    **_kinds("census", testing="CountSamples ProbeFaces"),
    **_kinds("head.requests", training="SumFeatures SumScores SumSlopes"),
    **_kinds("head.requests", testing="ScoreHeads ScoreOwnHeads"),
    **_kinds("network.requests", training="Train MeasureStatistics", testing="Score"),
    **_kinds("forest.requests", training="CountValues CountBins", testing="ScoreTrees"),
    **_kinds("forest.own", training="GrowOwnTrees", testing="ScoreOwnTrees"),
    **_kinds("scenes.requests", training="TrainDecoder", testing="ScoreDecoder"),
    **_kinds("pipeline.segnet_requests", training="TrainSegNet MeasureSegNet RateSegNetOffsets"),
    **_kinds("pipeline.segnet_requests", testing="ScoreSegNet"),
    **_kinds("pipeline.head_requests", training="SumStates TrainHead RateHeadOffsets ScoreHead"),
    **_kinds("pipeline.scoring", testing="ScorePipeline"),
}


def admit(question: Question, arrays: Arrays, policy: Policy, holding: Holding) -> Request:
    kind = REQUESTS.get(question.kind)
    if kind is None:
        raise Refusal("request", f"There is no request called {question.kind!r}.")
    if kind.trains and not holding.may_train:
        raise Refusal("policy", "This site only evaluates.")
    try:
        request: Request = getattr(import_module(kind.module), question.kind).model_validate(
            question.values | {"arrays": arrays}
        )
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise Refusal("request", f"{question.kind}'s {place} is out of bounds.") from None
    check_limits(request, policy, holding)
    fields = dict(request)
    for name in {tap.source.backbone for tap in fields.get("taps", ())}:
        _make_backbone(name, fields["preprocessing"].size)
    return request


def _make_backbone(name: str, size: int) -> None:
    """In a child process, which takes torch's memory with it when it ends."""
    if not backbone_path(name, size).exists():
        command = [sys.executable, "-P", "-c", _EXPORT, name, str(size)]
        child = subprocess.run(command, capture_output=True, text=True, check=False)
        if child.returncode:
            raise FedflockError((child.stderr.strip().splitlines() or ["Out of memory."])[-1])
