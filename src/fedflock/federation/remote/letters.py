"""Everything that a coordinator and a site can say to each other.

Each letter repeats the terms of the run, so a site that restarts can answer the very next one.
"""

import hashlib
import json
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, TypeAdapter

from fedflock.federation.privacy.policy import Policy
from fedflock.federation.remote.parcels import Buffer
from fedflock.federation.remote.settings import MAX_MEMBERS, Compression
from fedflock.federation.seam import Request
from fedflock.records import Record

PROTOCOL = 2
MAX_SAMPLES = 10_000_000
NAME_PATTERN = r"^[a-z0-9][a-z0-9_-]{0,39}$"

_WEIGHTING = ("focus", "usual_loss")
"""The fields of a request by which a site multiplies values that they do not otherwise change."""

Name = Annotated[str, Field(pattern=NAME_PATTERN)]
Hex = Annotated[str, Field(pattern=r"^([0-9a-f]{2})*$", max_length=256)]
Key = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Size = Annotated[int, Field(ge=0, le=MAX_SAMPLES)]
Layout = tuple[tuple[str, Literal["int64", "float32", "float64"], tuple[NonNegativeInt, ...]], ...]
"""A reply's names, types and shapes, by name."""

REASONS = {
    "late": "missed the deadline",
    "gone": "was away",
    "oversized": "sent a reply above federation.reply_megabytes",
    "garbled": "sent a reply that could not be read",
    "shapes": "sent arrays of the wrong shapes",
    "not-finite": "computed NaN, infinite or huge values",
    "counts": "gave negative counts, or more samples than it holds",
    "version": "runs another version of fedflock",
    "policy": "refused terms that its policy forbids",
    "request": "refused a request that it does not know or that is past its limits",
    "model": "refused a model that its policy.models does not list",
    "changed": "no longer has the data or the key that the run began with",
    "too-few": "refused a total over too few people or sites",
    "repeated": "refused to have the same values summed again with other sites or weights",
    "budget": "has no privacy budget left",
    "failed": "failed to answer; its own terminal says why",
}
"""A site sends only a key of this table, so no path or exception text can leave it."""
PASSING = ("late", "gone")
"""The reasons that waiting may mend."""
ATTEMPTS = 3


class Refusal(Exception):
    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(detail or REASONS[reason])
        self.reason = reason


class Census(Record):
    """How much a site holds in each cell."""

    people: dict[int, Size] = Field(default_factory=dict, max_length=32)
    samples: dict[int, Size] = Field(default_factory=dict, max_length=32)

    def samples_in(self, cells: Iterable[int]) -> int:
        return sum(self.samples.get(cell, 0) for cell in set(cells))


class Member(Record):
    mask_key: Key
    fingerprint: Key
    evaluates: bool
    """Whether all its samples are for testing."""
    census: Census = Field(default_factory=Census)


class Noise(Record):
    multiplier: float = Field(ge=1e-3, le=1e6)
    """A total's noise, as a multiple of the most that one person can change it."""
    clip: float = Field(gt=0)
    images_per_person: int = Field(ge=1)


class Terms(Record):
    run: Key
    members: dict[Name, Member] = Field(min_length=1, max_length=MAX_MEMBERS)
    masked: bool
    min_people: int = Field(ge=1)
    min_sites: int = Field(ge=1)
    quorum: int = Field(ge=1)
    compression: Compression = "none"
    keep: float = Field(1.0, gt=0, le=1)
    noise: Noise | None = None
    setup: dict[str, Any]
    """How to label and deal the samples: the business of whoever holds them."""

    def holders(self, cells: Iterable[int], among: Iterable[str]) -> list[str]:
        cells = list(cells)
        return [name for name in among if self.members[name].census.samples_in(cells)]

    def sites_needed(self, cells: Iterable[int]) -> int:
        """The quorum, as far as sites hold these cells, and never below `min_sites`.

        But a lone evaluation site's scores are the very result that was asked for.
        """
        holders = self.holders(cells, self.members)
        evaluates = any(self.members[name].evaluates for name in holders)
        floor = min(self.min_sites, len(holders)) if evaluates else self.min_sites
        return max(min(self.quorum, len(holders)), floor)

    def too_few(self, cells: Iterable[int], among: Iterable[str]) -> str | None:
        """What a masked total would lack. Each cell must pass, or totals could be subtracted."""
        cells, among = list(cells), list(among)
        for cell in cells:
            people = sum(self.members[name].census.people.get(cell, 0) for name in among)
            if 0 < people < self.min_people:
                return f"{people} of the {self.min_people} people"
        sites, needed = len(self.holders(cells, among)), self.sites_needed(cells)
        return f"{sites} of the {needed} sites" if 0 < sites < needed else None


class Question(Record):
    """A request without its arrays, which are the parcel's body."""

    kind: str = Field(max_length=100)
    values: dict[str, Any]

    @classmethod
    def of(cls, request: Request) -> "Question":
        return cls(kind=type(request).__name__, values=request.model_dump(mode="json"))

    def digest(self, body: Buffer) -> str:
        """Names the values that are summed, however they are weighted."""
        values = {name: value for name, value in self.values.items() if name not in _WEIGHTING}
        digest = hashlib.sha256(json.dumps([self.kind, values], sort_keys=True).encode())
        digest.update(body)
        return digest.hexdigest()

    def weighting(self) -> tuple[float, ...]:
        return tuple(self.values.get(name, 0) for name in _WEIGHTING if self.values.get("focus"))


class Round(Record):
    """One attempt at a total. Its masks are bound to all of this."""

    nonce: Key
    question: Key
    weighting: tuple[float, ...] = Field((), max_length=len(_WEIGHTING))
    cells: tuple[int, ...]
    sites: tuple[Name, ...] = Field(min_length=1, max_length=MAX_MEMBERS)


class Hello(Record):
    type: Literal["hello"] = "hello"
    protocol: int = PROTOCOL


class Prepare(Record):
    type: Literal["prepare"] = "prepare"
    terms: Terms


class Ask(Record):
    type: Literal["ask"] = "ask"
    terms: Terms
    question: Question
    round: Round


class Unmask(Record):
    type: Literal["unmask"] = "unmask"
    terms: Terms
    round: Round
    survivors: tuple[Name, ...]
    boxes: dict[Name, Hex]
    """What each survivor sealed for this site."""


class Offer(Record):
    """A model, as the request that scored it. Its arrays are named `<place in Keep>/<name>`."""

    question: Question
    trained_on: tuple[int, ...]


class Keep(Record):
    type: Literal["keep"] = "keep"
    terms: Terms
    tested: list[Offer] = Field(min_length=1, max_length=20)
    final: Offer


class Farewell(Record):
    type: Literal["farewell"] = "farewell"


class Greeting(Record):
    type: Literal["greeting"] = "greeting"
    name: Name
    mask_key: Key
    fingerprint: Key
    policy: Policy
    keeps_model: bool
    data: dict[str, Any]


class Prepared(Record):
    type: Literal["prepared"] = "prepared"
    census: Census


class Masked(Record):
    type: Literal["masked"] = "masked"
    layout: Layout
    boxes: dict[Name, Hex]


class Plain(Record):
    type: Literal["plain"] = "plain"


class Seeds(Record):
    type: Literal["seeds"] = "seeds"
    own: Hex
    shares: dict[Name, Hex]
    """Of the other survivors' own seeds, in case one of them dies now."""
    pairs: dict[Name, Hex]
    """Shared with the sites that dropped out."""


class Refused(Record):
    type: Literal["refused"] = "refused"
    reason: str = Field(max_length=20)
    layout: Layout = ()


class Done(Record):
    type: Literal["done"] = "done"


Letter = Hello | Prepare | Ask | Unmask | Keep | Farewell
Reply = Greeting | Prepared | Masked | Plain | Seeds | Refused | Done
LETTERS: TypeAdapter[Letter] = TypeAdapter(Annotated[Letter, Field(discriminator="type")])
REPLIES: TypeAdapter[Reply] = TypeAdapter(Annotated[Reply, Field(discriminator="type")])


def cells_of(request: Request) -> tuple[int, ...]:
    """The cells that a reply covers. Every request has a field `cells` or `cell`."""
    fields = dict(request)
    return tuple(fields["cells"]) if "cells" in fields else (fields["cell"],)
