"""Turn a time limit into an amount of work that every run is given alike.

Runs that each planned for themselves would differ by whatever else the machine was doing.
"""

from fedflock.errors import FedflockError
from fedflock.features.backbones import Tap
from fedflock.runs.folder import RunFolder
from fedflock.settings import Settings, with_values


def as_planned(settings: Settings, pilot: RunFolder) -> Settings:
    """With no time limit, but only the work that `pilot` planned to fit into its own."""
    if settings.learner == "forest":
        trials = len(pilot.metrics().search.trials)
        return with_values(settings, {"search.trials": max(trials, 1), "budget": "none"})
    if not (plan := pilot.checkpoints.load("plan")):
        raise FedflockError(f"{pilot.path} has lost its state: restore it, or delete that run.")
    if settings.learner == "head":
        passes = [Tap.model_validate(tap).source for tap in plan.facts["taps"]]
        work = {"head.backbones": list(dict.fromkeys(source.backbone for source in passes))}
    else:
        work = {"network.rounds": plan.facts["rounds"], "search.trials": plan.facts["trials"]}
    return with_values(settings, work | {"budget": "none"})
