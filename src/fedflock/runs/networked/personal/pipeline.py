"""A pipeline is kept as the federation trained it: its stages depend on one another."""

from fedflock.learners.pipeline.scoring import ScorePipeline

STRENGTHS = ()
export = ScorePipeline.export
