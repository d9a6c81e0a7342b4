"""A site's side: vet a letter, answer it, check the answer, protect it, and log what left."""

import hashlib
import hmac
import json
from collections.abc import Sequence
from datetime import UTC, datetime
from types import TracebackType
from typing import Any, NamedTuple, Protocol, Self

from pydantic import ValidationError

from fedflock.arrays import Arrays
from fedflock.errors import FedflockError
from fedflock.federation.parties.folders import SiteFolder
from fedflock.federation.privacy import masking, noise
from fedflock.federation.privacy.ledger import Ledger
from fedflock.federation.privacy.policy import Policy
from fedflock.federation.remote import letters
from fedflock.federation.remote.checks import fault_in, layout_of
from fedflock.federation.remote.compression import compress
from fedflock.federation.remote.letters import Census, Noise, Question, Refusal, Terms, cells_of
from fedflock.federation.remote.parcels import Buffer, Parcel, pack_arrays, unpack_arrays, wrap
from fedflock.federation.seam import Request, Trained
from fedflock.progress import Progress


class Holder(Protocol):
    """Whoever holds a site's samples. All but `prepare` refer to the terms last prepared."""

    fingerprint: str
    keeps_model: bool

    def describe(self) -> dict[str, Any]:
        """What the coordinator is told of the data before a run."""

    def prepare(self, terms: Terms, name: str) -> Census:
        """Label the samples and deal them into cells."""

    def admit(self, question: Question, arrays: Arrays) -> Request:
        """The request, if it is a known one within the site's limits. Else raises `Refusal`."""

    def answer(self, request: Request) -> Arrays: ...

    def answer_bounded(self, request: Request, noise: Noise) -> noise.Bounded:
        """As `answer`, with each person's part clipped."""

    def keep(self, tested: Sequence[Trained], final: Trained) -> None:
        """Save the final model, or one adapted to this site if the tested ones favour that."""


class _Outgoing(NamedTuple):
    reply: letters.Reply
    body: Buffer = b""
    logged: dict[str, Any] | None = None


class Responder:
    def __init__(
        self, folder: SiteFolder, policy: Policy, holder: Holder, progress: Progress
    ) -> None:
        self._name, self._policy, self._holder = folder.name, policy, holder
        self._progress = progress
        self._key = folder.mask_key()
        self.mask_key = self._key.public_key().public_bytes_raw().hex()
        # Keyed, so that the coordinator cannot test guesses at the data against it.
        secret = hashlib.sha256(b"fingerprint" + self._key.private_bytes_raw()).digest()
        self._fingerprint = hmac.new(secret, holder.fingerprint.encode(), "sha256").hexdigest()
        self._ledger = Ledger(folder.ledger_file)
        folder.audit_file.touch(mode=0o600)
        self._audit = folder.audit_file.open("a", buffering=1)
        self._terms: Terms | None = None
        self._census = Census()
        self._is_split_fixed = False
        self._last_said = ""
        self.is_dismissed = False
        """Whether the last letter said that the run is over."""

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, _: type[BaseException] | None, __: BaseException | None, ___: TracebackType | None
    ) -> None:
        self._ledger.close()
        self._audit.close()

    def respond(self, parcel: Parcel) -> Parcel:
        self.is_dismissed = False
        try:
            outgoing = self._dispatch(parcel)
        except Refusal as refusal:
            self._say(f"Refused: {refusal}")
            outgoing = _Outgoing(letters.Refused(reason=refusal.reason))
        except Exception as error:  # Whatever it says may name files or people, so it stays here.
            kind = "" if isinstance(error, FedflockError) else f"{type(error).__name__}: "
            self._say(f"Could not answer: {kind}{error}")
            outgoing = _Outgoing(letters.Refused(reason="failed"))
        sent = wrap(outgoing.reply, outgoing.body)
        entry = {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "run": self._terms and self._terms.run[:16],
            **outgoing.reply.model_dump(exclude={"boxes", "own", "shares", "pairs"}),
            **(outgoing.logged or {}),
            "bytes": len(sent.header) + len(sent.body),
        }
        self._audit.write(json.dumps(entry) + "\n")  # Before it leaves: no log, no reply.
        return sent

    def _dispatch(self, parcel: Parcel) -> _Outgoing:
        try:
            letter = letters.LETTERS.validate_json(parcel.header)
        except ValidationError:
            raise Refusal("version", "The coordinator sent a letter of an unknown kind.") from None
        if isinstance(letter, letters.Hello):
            return _Outgoing(self._greet(letter))
        if isinstance(letter, letters.Farewell):
            self.is_dismissed = True
            return _Outgoing(letters.Done())
        self._agree(letter.terms)
        if isinstance(letter, letters.Prepare):
            return _Outgoing(letters.Prepared(census=self._census))
        if letter.terms.members[self._name].census != self._census:
            raise Refusal("changed", "The coordinator's counts for this site are wrong.")
        self._hold_to_one_split(letter.terms)
        if isinstance(letter, letters.Unmask):
            return self._unmask(letter)
        try:
            arrays = unpack_arrays(parcel.body)
        except ValueError:
            raise Refusal("request", "The request's arrays cannot be read.") from None
        if isinstance(letter, letters.Keep):
            return self._keep(letter, arrays)
        request, round = self._holder.admit(letter.question, arrays), letter.round
        truth = letter.question.digest(parcel.body), letter.question.weighting(), cells_of(request)
        if (round.question, round.weighting, round.cells) != truth:
            raise Refusal("request", "The round does not describe its request.")
        return self._answer(letter, request)

    def _greet(self, hello: letters.Hello) -> letters.Greeting:
        if hello.protocol != letters.PROTOCOL:
            raise Refusal("version", "The coordinator runs another version of fedflock.")
        return letters.Greeting(
            name=self._name,
            mask_key=self.mask_key,
            fingerprint=self._fingerprint,
            policy=self._policy,
            keeps_model=self._holder.keeps_model,
            data=self._holder.describe(),
        )

    def _agree(self, terms: Terms) -> None:
        if terms == self._terms:
            return
        me = terms.members.get(self._name)
        if not me or (me.mask_key, me.fingerprint) != (self.mask_key, self._fingerprint):
            raise Refusal("changed", "This site's data or key is not what the run began with.")
        if objection := self._objection(terms):
            raise Refusal("policy", f"This site's policy.{objection}.")
        is_new = self._terms is None or self._terms.run != terms.run
        self._terms, self._is_split_fixed = None, False
        self._census = self._holder.prepare(terms, self._name)
        self._terms = terms
        if is_new:
            self._say(
                f"Run {terms.run[:16]} with {', '.join(terms.members)}: "
                f"{'masked' if terms.masked else 'INSPECTED'}"
                f"{', with privacy noise' if terms.noise else ''}; "
                f"this site {'only evaluates' if me.evaluates else 'trains and tests'}."
            )

    def _hold_to_one_split(self, terms: Terms) -> None:
        """From the first total on. Totals over other folds could be subtracted from these."""
        if self._is_split_fixed:
            return
        split = json.dumps([terms.setup.get("plan"), sorted(self._census.people.items())])
        if not self._ledger.pin(f"split/{terms.run}", split):
            raise Refusal("policy", "The folds of a run are fixed once.")
        if not self._ledger.pin("split", split):
            if self._policy.one_split:
                raise Refusal("policy", "This site's policy.one_split forbids other folds.")
            self._say("Note: an earlier run had other folds, and the totals can be compared.")
        self._is_split_fixed = True

    def _objection(self, terms: Terms) -> str | None:
        policy, keys = self._policy, [member.mask_key for member in terms.members.values()]
        if not terms.masked and not policy.inspected:
            return "inspected forbids unmasked replies"
        if terms.masked and terms.min_people < policy.min_people:
            return f"min_people asks for {policy.min_people} people in a total"
        if terms.masked and terms.min_sites < policy.min_sites:
            return f"min_sites asks for {policy.min_sites} sites in a total"
        if len(set(keys)) < len(keys):
            return "min_sites counts each mask key once"
        if policy.peers and not set(keys) <= {*policy.peers, self.mask_key}:
            return "peers does not list every other site's mask key"
        if not policy.train and not terms.members[self._name].evaluates:
            return "train allows evaluation only"
        if policy.epsilon != "none" and not terms.noise:
            return "epsilon asks for privacy noise"
        return None

    def _answer(self, ask: letters.Ask, request: Request) -> _Outgoing:
        terms, round = ask.terms, ask.round
        if terms.masked:
            self._require_enough(terms, round, round.sites)
        logged = {"request": ask.question.kind, "cells": round.cells, "sites": round.sites}
        if terms.noise:
            reply = self._answer_with_noise(terms, terms.noise, request)
            samples = None
        else:
            reply, samples = self._holder.answer(request), self._census.samples_in(round.cells)
        layout = layout_of(reply)
        if fault := fault_in(reply, samples, masking.largest_value(len(round.sites))):
            self._say(f"Withheld a reply: this site {letters.REASONS[fault]}.")
            return _Outgoing(letters.Refused(reason=fault, layout=layout), logged=logged)
        if not terms.masked:
            body = pack_arrays(compress(reply, terms.compression, terms.keep))
            return _Outgoing(letters.Plain(), body, logged | {"layout": layout})
        words = masking.encode(reply)
        self._ledger.use_nonce(round.nonce)
        boxes = masking.Masker(self._key, self._name, terms, round).mask(words)
        return _Outgoing(letters.Masked(layout=layout, boxes=boxes), words.data.cast("B"), logged)

    def _answer_with_noise(self, terms: Terms, agreed: Noise, request: Request) -> Arrays:
        limit, delta = self._policy.epsilon, self._policy.delta
        bounded = self._holder.answer_bounded(request, agreed)
        self._ledger.spend(
            bounded.people,
            agreed.multiplier**-2,
            lambda cost: limit == "none" or noise.epsilon_of(cost, delta) <= limit,
        )
        share = 1 / noise.sharers(terms, cells_of(request))
        return noise.add_noise(bounded, agreed.multiplier, share)

    def _unmask(self, letter: letters.Unmask) -> _Outgoing:
        terms, round, survivors = letter.terms, letter.round, letter.survivors
        self._require_enough(terms, round, survivors)
        seeds = masking.Masker(self._key, self._name, terms, round).reveal(survivors, letter.boxes)
        how = ",".join([*sorted(survivors), *map(repr, round.weighting)])
        if not self._ledger.pin(f"sum/{terms.run}/{round.question}", how):
            raise Refusal("repeated", "These values were already summed in another way.")
        return _Outgoing(seeds, logged={"sites": survivors})

    def _require_enough(self, terms: Terms, round: letters.Round, sites: Sequence[str]) -> None:
        is_sound = len(set(sites)) == len(sites) and self._name in sites
        if not (is_sound and set(sites) <= set(round.sites) <= set(terms.members)):
            raise Refusal("request", "The round's list of sites is unsound.")
        if lack := terms.too_few(round.cells, sites):
            raise Refusal("too-few", f"A total would cover only {lack} required.")
        # Others' roles are the coordinator's word, which must not lower this site's floor.
        holders = terms.holders(round.cells, sites)
        is_exposed = self._name in holders and len(holders) < self._policy.min_sites
        if is_exposed and not terms.members[self._name].evaluates:
            raise Refusal("too-few", "A total would cover fewer sites than policy.min_sites.")

    def _keep(self, letter: letters.Keep, arrays: Arrays) -> _Outgoing:
        models = []
        for place, offer in enumerate([*letter.tested, letter.final]):
            prefix = f"{place}/"
            own = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
            models.append(Trained(self._holder.admit(offer.question, own), offer.trained_on))
        self._holder.keep(models[:-1], models[-1])
        return _Outgoing(letters.Done())

    def _say(self, message: str) -> None:
        if message != self._last_said:
            self._progress.say(message)
        self._last_said = message
