"""A pipeline is kept as the federation trained it: its stages depend on one another."""

import onnx

from fedflock.features.pipeline.design import Stage
from fedflock.learners.pipeline.export import bundle
from fedflock.learners.pipeline.scoring import ScorePipeline

STRENGTHS = ()


def export(score: ScorePipeline) -> onnx.ModelProto:
    stages: list[Stage] = ["segnet"] if score.design.segnet else []
    stages += ["head", "backbone"] if score.design.description else []
    return bundle({stage: score.graph(stage) for stage in stages})
