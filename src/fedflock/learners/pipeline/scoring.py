"""Test the whole pipeline at a site."""

from typing import ClassVar

import numpy as np
import onnx

from fedflock.arrays import Arrays
from fedflock.features.pipeline.switch import STAGES
from fedflock.inference.cards import PIPELINE_KEY
from fedflock.learners.pipeline.assembly import PipelineRequest
from fedflock.learners.pipeline.export import bundle
from fedflock.learners.scenes.truth import tally_scenes
from fedflock.learners.site import ImageSite
from fedflock.threads import on_all_cores

_LEAST_PROBABILITY = 1e-12


class ScorePipeline(PipelineRequest):
    """The task's tally."""

    sums_over_samples: ClassVar[bool] = True

    def answer(self, site: ImageSite) -> Arrays:
        rows, pipeline = site.rows_in(self.cells), self.pipeline()
        outputs = on_all_cores(lambda row: pipeline(self.pixels(site, row)), rows.tolist())
        if self.design.task != "images":
            return tally_scenes(site, rows, self.design.task, outputs)
        probabilities = np.reshape(list(outputs), (-1, site.classes))
        return site.score(rows, np.log(probabilities + _LEAST_PROBABILITY))

    def export(self) -> onnx.ModelProto:
        """The pipeline that this request tests, as one graph."""
        has = {"segnet": self.segnet, "backbone": self.head, "head": self.head}
        whole = bundle({stage: self.graph(stage) for stage in STAGES if has[stage]})
        onnx.helper.set_model_props(whole, {PIPELINE_KEY: self.design.model_dump_json()})
        return whole
