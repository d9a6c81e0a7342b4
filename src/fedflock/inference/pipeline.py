"""An exported FP-SFOA pipeline, whose file holds the networks and says how they are joined."""

from functools import partial
from typing import Any

import numpy as np

from fedflock.arrays import Floats, Pixels
from fedflock.features.pipeline.design import Design
from fedflock.features.pipeline.stages import Pipeline
from fedflock.features.pipeline.switch import run_stage
from fedflock.features.runtime import INPUT


class PipelineSession:
    """Answers as the session of an ordinary model of the same task would."""

    def __init__(self, session: Any, design: str) -> None:
        self._pipeline = Pipeline(
            Design.model_validate_json(design),
            partial(run_stage, session, "segnet"),
            lambda patches: np.array([run_stage(session, "backbone", each) for each in patches]),
            partial(run_stage, session, "head"),
        )

    def run(self, _outputs: None, inputs: dict[str, Pixels]) -> list[Floats]:
        return [output[None] for output in self._pipeline(inputs[INPUT][0])]
