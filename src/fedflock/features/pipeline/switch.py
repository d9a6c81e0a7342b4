"""Run one stage of a graph that holds several. Its input `stage` chooses which."""

from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from fedflock.arrays import Floats
from fedflock.features.pipeline.design import Stage
from fedflock.features.runtime import FEATURES, INPUT

CHOICE = "stage"
STAGES: tuple[Stage, ...] = get_args(Stage)
TAKES: dict[Stage, str] = {"segnet": INPUT, "backbone": INPUT, "head": FEATURES}

_IDLE = {INPUT: np.zeros((1, 0, 0, 3), np.uint8), FEATURES: np.zeros((1, 0), np.float32)}


def run_stage(session: Any, stage: Stage, sample: NDArray[Any]) -> Floats:
    inputs = _IDLE | {CHOICE: np.array(STAGES.index(stage)), TAKES[stage]: sample[None]}
    result: Floats = session.run([stage], inputs)[0][0]
    return result
