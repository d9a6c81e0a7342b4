"""The swarms by name."""

from collections.abc import Collection, Iterable
from dataclasses import fields
from typing import Any

from fedflock.errors import FedflockError, unknown_name
from fedflock.search.swarms.beetles import DungBeetles, HoerBeetles
from fedflock.search.swarms.fick import FicksLaw, HoerFick
from fedflock.search.swarms.flowers import Flowers, FractionalFlowers, PoliticalFlowers
from fedflock.search.swarms.genetic import ElitistGenetic, Genetic
from fedflock.search.swarms.particles import (
    BreedingParticles,
    EliteBreedingParticles,
    Particles,
    QuantumParticles,
)
from fedflock.search.swarms.politics import Politicians
from fedflock.search.swarms.rule import Rule
from fedflock.search.swarms.snakes import Snakes
from fedflock.search.swarms.swarm import Method, Relay
from fedflock.search.swarms.walruses import Walruses

_RULES: dict[str, type[Rule]] = {
    "ga": Genetic,
    "ega": ElitistGenetic,
    "pso": Particles,
    "psoga": BreedingParticles,
    "psoega": EliteBreedingParticles,
    "wqpso": QuantumParticles,
    "dbo": DungBeetles,
    "fla": FicksLaw,
    "snake": Snakes,
    "walrus": Walruses,
    "po": Politicians,
    "sfoa": Flowers,
    "psfoa": PoliticalFlowers,
    "fp-sfoa": FractionalFlowers,
    "dbo-hoer": HoerBeetles,
    "fla-hoer": HoerFick,
}
_RELAYS = {
    "dbo-fla": ("dbo", "fla"),
    "snake-dbo": ("snake", "dbo"),
    "walrus-snake": ("walrus", "snake"),
    "dbo-fla-hoer": ("dbo-hoer", "fla-hoer"),
}
SWARMS = (*_RULES, *_RELAYS)


def method(name: str, **options: Any) -> Method:
    """The swarm called `name`. A relay hands each option to the rules that have it."""
    if name in _RULES:
        check_options(name, options, _options_of(name))
        return _build(name, options)
    if name not in _RELAYS:
        raise unknown_name("swarm", name, SWARMS)
    first, second = _RELAYS[name]
    known = {*_options_of(first), *_options_of(second), "share", "second_population"}
    check_options(name, options, known)
    later = options | {"population": options.get("second_population", options.get("population"))}
    return Relay(_build(first, options), _build(second, later), options.get("share", Relay.share))


def check_options(name: str, given: Iterable[str], known: Collection[str]) -> None:
    for option in given:
        if not known:
            raise FedflockError(f"The {name} search takes no options: remove {option!r}.")
        if option not in known:
            raise unknown_name(f"{name} option", option, known)


def _options_of(name: str) -> list[str]:
    return [field.name for field in fields(_RULES[name])]


def _build(name: str, options: dict[str, Any]) -> Rule:
    return _RULES[name](**{key: options[key] for key in _options_of(name) if key in options})
