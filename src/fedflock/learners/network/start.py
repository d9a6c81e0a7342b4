"""The weights that training starts from: fresh, pretrained, or an earlier run's."""

from fedflock.arrays import Arrays, Floats
from fedflock.learners.gradient.replica import Replica
from fedflock.learners.gradient.start import take_over
from fedflock.learners.learner import Job
from fedflock.learners.network.models import Architecture, Classifier, build


def starting_weights(job: Job, shape: Architecture, pretrained: bool) -> Floats:
    model = build(shape, seed=job.settings.seed, pretrained=pretrained and not job.start)
    if job.start:
        take_over(model, job.start, job.overview.labels)
    return Replica(model).flat_weights()


def trained_model(shape: Architecture, arrays: Arrays) -> Classifier:
    Replica(model := build(shape)).load(arrays)
    return model.eval()
