"""`--init`: what a finished run leaves for a later one, and how that one takes it up."""

from pathlib import Path

from fedflock.checkpoints import Checkpoint
from fedflock.errors import FedflockError
from fedflock.features.preprocessing import Preprocessing
from fedflock.learners.learner import Fitted
from fedflock.runs.folder import RunFolder
from fedflock.settings import Settings, with_values
from fedflock.settings.sources import given_values

_NAME = "model"


def save_start(
    folder: RunFolder, fitted: Fitted, settings: Settings, labels: list[str], test_key: str | None
) -> None:
    """`test_key` identifies test data that this model has never seen, if there is any."""
    image = {f"image.{key}": value for key, value in fitted.preprocessing if value is not None}
    image = image if isinstance(fitted.preprocessing, Preprocessing) else {}
    facts = fitted.checkpoint.facts
    inherited = {"learner": settings.learner, **image, **facts["settings"]}
    facts = facts | {"settings": inherited, "labels": labels, "test_key": test_key}
    folder.checkpoints.save(_NAME, Checkpoint(facts, fitted.checkpoint.arrays))


def load_start(settings: Settings) -> tuple[Settings, Checkpoint | None]:
    """The earlier model, and the settings with its shape and preprocessing filled in."""
    if not settings.init:
        return settings, None
    start = RunFolder(Path(settings.init)).checkpoints.load(_NAME)
    if start is None:
        raise FedflockError(f"{settings.init} is not a finished run: give --init a run folder.")
    given, inherited = given_values(settings), start.facts["settings"]
    if settings.learner not in ("auto", inherited["learner"]):
        raise FedflockError(
            f"{settings.init} used the {inherited['learner']} learner, so a {settings.learner} "
            "cannot start from it: drop --init or the learner setting."
        )
    open_ = {key: value for key, value in inherited.items() if given.get(key, "auto") == "auto"}
    return with_values(settings, open_), start
