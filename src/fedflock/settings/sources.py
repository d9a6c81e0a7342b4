"""Defaults, then a recipe, then `--set` and the options: each overrides what came before."""

import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from importlib import resources
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel, ValidationError

from fedflock.errors import FedflockError, unknown_name
from fedflock.search.spaces import extremes
from fedflock.settings.schema import FORMAT, Settings

Overrides = Mapping[str, Any] | Iterable[str]
"""Dotted keys with their values, or `KEY=VALUE` texts as `--set` takes them."""

# Tables whose keys are the user's own, and may hold dots.
_OPEN_TABLES = ("data.label_map", "search.options", "search.space")
_TEXTS = (
    "data.layout",
    "data.label_map.",
    "data.label_column",
    "data.subject_column",
    "data.site_column",
    "init",
    "network.model",
    "scene.backbone",
)
# They fix a run's length or its machinery before any trial starts.
_NOT_TUNABLE = ("rounds", "precision", "threads", "mirror", "pooled")
_NETWORKED = {"federation", "privacy"}
TABLES_USED = {
    "head": ("image", "head"),
    "network": ("image", "network", "server"),
    "forest": ("signal", "forest"),
    "detector": ("scene", "network", "server"),
    "segmenter": ("scene", "network", "server"),
    "pipeline": ("pipeline", "network", "server"),
}


def trains_by_rounds(learner: str) -> bool:
    """The others need no PyTorch, and are cheap enough to cross-validate."""
    return learner not in ("head", "forest")


def resolve(
    recipe: str | os.PathLike[str] | None = None,
    overrides: Overrides = (),
    options: Mapping[str, Any] | None = None,
) -> Settings:
    """`options` are dotted keys too; one that is None was not given."""
    given = dict(overrides) if isinstance(overrides, Mapping) else _parse(overrides)
    given |= {key: value for key, value in (options or {}).items() if value is not None}
    values = dict(flatten(_read_recipe(recipe))) if recipe else {}
    if str(given.get("search.method", "")).lower() not in ("", values.get("search.method")):
        given = {"search.options": {}} | given  # The recipe's options belong to its own method.
    for key, value in flatten(given):
        values.pop(f"search.space.{key}", None)  # A setting given outright is no longer searched.
        if key in _OPEN_TABLES:
            values = {old: kept for old, kept in values.items() if not old.startswith(f"{key}.")}
        values[key] = value
    if values.get("format", FORMAT) != FORMAT:
        raise FedflockError(f"{recipe} comes from a newer fedflock: upgrade to use it.")
    settings = with_values(Settings(), values)
    _check_space(settings)
    return settings


def with_values(settings: Settings, values: Mapping[str, Any]) -> Settings:
    """A validated copy with these dotted keys changed."""
    tree = settings.model_dump(exclude_unset=True)
    for key, value in values.items():
        *tables, name = _path(key)
        table = tree
        for part in tables:
            if not isinstance(table.get(part), dict):
                table[part] = {}
            table = table[part]
        table[name] = deepcopy(value)
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        raise _explain(error) from None


def value_of(settings: Settings, key: str) -> Any:
    value: Any = settings
    for part in key.split("."):
        value = getattr(value, part)
    return value


def given_values(settings: Settings) -> dict[str, Any]:
    """By dotted key, what was stated rather than left at its default."""
    return dict(flatten(settings.model_dump(exclude_unset=True)))


def first_conflict(stored: Settings, asked: Settings, free: Iterable[str]) -> str | None:
    """Say how `stored` differs from what was asked for outright, apart from the `free` keys."""
    for key, value in given_values(asked).items():
        # Compared once validated, as a range may be written with or without its defaults.
        is_open = key in free or value in ("auto", {})
        if not is_open and to_toml(with_values(stored, {key: value})) != to_toml(stored):
            return f"{key} = {dict(flatten(stored.model_dump())).get(key)!r}, not {value!r}"
    return None


def to_toml(settings: Settings) -> str:
    used = TABLES_USED.get(settings.learner)
    unused = used and {table for tables in TABLES_USED.values() for table in tables} - set(used)
    if settings.model_dump(include=_NETWORKED) == Settings().model_dump(include=_NETWORKED):
        unused = {*(unused or ()), *_NETWORKED}
    return tomli_w.dumps(settings.model_dump(exclude=unused or None))


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        key = f"{prefix}{name}"
        is_range = key.startswith("search.space.") and isinstance(value, Mapping) and "low" in value
        if isinstance(value, Mapping) and value and not is_range:
            yield from flatten(value, f"{key}.")
        else:
            yield key, value


def recipe_names() -> list[str]:
    files = resources.files("fedflock.recipes").iterdir()
    return sorted(file.name.removesuffix(".toml") for file in files if file.name.endswith(".toml"))


def _read_recipe(recipe: str | os.PathLike[str]) -> dict[str, Any]:
    name = os.fspath(recipe)
    if name.lower() in recipe_names():
        content = (resources.files("fedflock.recipes") / f"{name.lower()}.toml").read_bytes()
    elif Path(name).is_file():
        content = Path(name).read_bytes()
    elif os.sep in name or name.endswith(".toml"):
        raise FedflockError(f"There is no recipe file {name}: check the path.")
    else:
        raise unknown_name("recipe", name, recipe_names())
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise FedflockError(f"The recipe {name} is not valid TOML ({error}): mend it.") from None


def _parse(assignments: Iterable[str]) -> dict[str, Any]:
    values = {}
    for assignment in [assignments] if isinstance(assignments, str) else assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise FedflockError(f"--set takes KEY=VALUE, such as network.rounds=20, not {key!r}.")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except (ValueError, RecursionError):
            value = text  # Bare words need no quotes.
        values[key] = text if key.startswith(_TEXTS) and not isinstance(value, str) else value
    return values


def _keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        kind = field.annotation
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            yield from _keys(kind, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}"


def _path(key: str) -> list[str]:
    for table in _OPEN_TABLES:
        if key.startswith(f"{table}."):
            return [*table.split("."), key.removeprefix(f"{table}.")]
    known = list(_keys(Settings))
    if key in known or key in Settings.model_fields:
        return key.split(".")
    if namesakes := [other for other in known if other.endswith(f".{key.rpartition('.')[2]}")]:
        hint = " or ".join(namesakes)
        raise FedflockError(f"There is no setting called {key!r}: did you mean {hint}?")
    raise unknown_name("setting", key, known)


def _explain(error: ValidationError) -> FedflockError:
    """One sentence from pydantic's list, which has an entry for each kind a setting may be."""
    problems = error.errors()
    first = problems[0]
    place = ".".join(map(str, first["loc"]))
    if place.startswith("search.space"):
        return FedflockError(
            "Each entry of search.space should be a list of choices or a range such as "
            "{low = 0.001, high = 0.1, log = true}, with low at most high."
        )
    known = [*_keys(Settings), *Settings.model_fields]
    key = max((key for key in known if f"{place}.".startswith(f"{key}.")), key=len)
    if first["type"] == "model_type":
        example = next(other for other in known if other.startswith(f"{key}."))
        return FedflockError(f"{key} is a group of settings: give one of them, such as {example}.")
    demands = [
        problem["msg"].removeprefix("Input should be ").partition(", unable")[0]
        for problem in problems
        if problem["input"] == first["input"]
    ]
    return FedflockError(f"{key} cannot be {first['input']!r}: use {' or '.join(demands)}.")


def _check_space(settings: Settings) -> None:
    if settings.search.space == "auto":
        return
    tunable = [
        key
        for key in _keys(Settings)
        if key.startswith(("network.", "server.", "head.penalty", "signal.window", "forest."))
        and not key.endswith(_NOT_TUNABLE)
    ]
    for key, dimension in settings.search.space.items():
        if key not in tunable:
            raise unknown_name("tunable setting", key, tunable)
        for value in extremes(dimension):
            with_values(settings, {key: value})
