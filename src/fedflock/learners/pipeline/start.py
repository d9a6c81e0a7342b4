"""The SegNet that a run starts from, and the one that it leaves for a later run's `--init`."""

from fedflock.arrays import Arrays
from fedflock.data.overview import Overview
from fedflock.errors import FedflockError
from fedflock.features.pretrained import seeded
from fedflock.learners.gradient.replica import Replica
from fedflock.learners.gradient.start import named_weights, take_over
from fedflock.learners.learner import Job
from fedflock.learners.pipeline.networks import SegNetShape

_BACKGROUND_BIAS = 2
"""Most pixels are in no box, which the first rounds would otherwise be spent on learning."""


def class_names(data: Overview) -> list[str]:
    """What both networks choose between. Among boxes, the nameless one is the background."""
    return [*data.labels, ""] if data.task == "objects" else data.labels


def first_segnet(job: Job, shape: SegNetShape) -> Arrays:
    with seeded(job.settings.seed):
        model = shape.build()
    if job.overview.task == "objects":
        model.classifier.get_parameter("bias").data[-1] = _BACKGROUND_BIAS
    if job.start:
        classes, earlier = class_names(job.overview), job.start.facts["classes"]
        if job.settings.pipeline.keep_segnet and classes != earlier:
            raise FedflockError(
                "The run given to --init has other labels: drop pipeline.keep_segnet."
            )
        take_over(model, job.start._replace(facts=job.start.facts | {"labels": earlier}), classes)
    replica = Replica(model)
    return {"weights": replica.flat_weights(), "statistics": replica.statistics()}


def stored_segnet(shape: SegNetShape, arrays: Arrays) -> Arrays:
    """As it was before its refinement."""
    replica = Replica(shape.build())
    replica.load(arrays)
    return named_weights(replica.model)
