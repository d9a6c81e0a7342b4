"""Sites across a network, as the main job's `Source`."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pydantic import ValidationError

from fedflock.data.names import fold
from fedflock.data.splits import SplitPlan
from fedflock.errors import FedflockError
from fedflock.federation.privacy.noise import multiplier_for
from fedflock.federation.remote import letters
from fedflock.federation.remote.carrier import Budget, RemoteFederation
from fedflock.federation.remote.journal import Journal
from fedflock.federation.remote.letters import Greeting, Member, Noise, Terms
from fedflock.federation.remote.post import Post
from fedflock.progress import Progress
from fedflock.records import unless_auto
from fedflock.runs.design import possible_cells
from fedflock.runs.folder import RunFolder
from fedflock.runs.networked import agreement
from fedflock.runs.networked.combining import combine
from fedflock.runs.networked.private import most_totals
from fedflock.runs.networked.repair import repair
from fedflock.runs.networked.setup import Setup, SiteData
from fedflock.settings import Settings, with_values


class RemoteSites:
    def __init__(
        self,
        post: Post,
        greetings: Mapping[str, Greeting],
        settings: Settings,
        folder: RunFolder,
        progress: Progress,
    ) -> None:
        self._post, self._folder, self._progress = post, folder, progress
        named = settings.federation.evaluate
        self._evaluating = sorted(
            s for s, g in greetings.items() if s in named or not g.policy.train
        )
        training = sorted(greetings.keys() - set(self._evaluating))
        self._greetings = {site: greetings[site] for site in (*training, *self._evaluating)}
        policies = {site: greeting.policy for site, greeting in self._greetings.items()}
        agreement.check_policies(settings, policies)
        self._quorum = agreement.quorum(settings, {site: policies[site] for site in training})
        self._min_people = max(policy.min_people for policy in policies.values())
        self._min_sites = max(policy.min_sites for policy in policies.values())
        self._data = {site: _data_of(site, g) for site, g in self._greetings.items()}
        self._renames = {fold(old): fold(new) for old, new in settings.data.label_map.items()}
        if not all(self._renames.values()):
            raise FedflockError("Only a site can drop a label: give that label map to join.")
        self.overview = combine(self._data, self._renames, self._evaluating)
        facts = [(s, g.fingerprint, s in self._evaluating) for s, g in self._greetings.items()]
        self.fingerprint = hashlib.sha256(repr(facts).encode()).hexdigest()
        roles = {"federation.train": training, "federation.evaluate": self._evaluating}
        settings = with_values(settings, roles)
        if self.overview.task == "images" and settings.image.finder == "auto":
            # Every site must crop alike.
            has_yunet = all(data.finder == "yunet" for data in self._data.values())
            settings = with_values(settings, {"image.finder": "yunet" if has_yunet else "cascade"})
        self.settings = agreement.fit_to_sites(settings, self.overview)
        self._say_who()

    @contextmanager
    def open(self, settings: Settings, plan: SplitPlan) -> Iterator[RemoteFederation]:
        journal = Journal(self._folder.checkpoints, list(self._greetings), self._progress)
        budget, noise, privacy = None, None, settings.privacy
        if privacy.epsilon != "none":
            totals = most_totals(settings, self.overview)
            budget = Budget(privacy.epsilon, privacy.delta, totals, repair)
            # A site that counts at a smaller delta must find the run within its limit too.
            limits = [g.policy for g in self._greetings.values() if g.policy.epsilon != "none"]
            delta = min([privacy.delta, *(policy.delta for policy in limits)])
            noise = Noise(
                multiplier=multiplier_for(privacy.epsilon, delta, totals),
                clip=privacy.clip,
                images_per_person=unless_auto(privacy.images_per_person, 1),
            )
        terms = self._deal(settings, plan, journal.run, noise)
        keepers = [site for site, greeting in self._greetings.items() if greeting.keeps_model]
        yield RemoteFederation(
            self._post, terms, settings.federation, journal, self._progress, keepers, budget
        )

    def _say_who(self) -> None:
        say, labels = self._progress.say, self.overview.labels
        say(f"Labels ({len(labels)}): {', '.join(labels)}")
        for site, data in self._data.items():
            facts = [f"{data.samples:,} {self.overview.noun}s"]
            facts.append(f"{data.people:,} people" if data.people else "no subject ids")
            facts += ["evaluation only"] * (site in self._evaluating)
            own = {self._renames.get(label, label) for label in data.labels}
            lacking = [label for label in labels if label not in own]
            if lacking := lacking + sorted({*self.overview.channels} - {*data.channels}):
                facts.append(f"lacks {', '.join(lacking[:10])}{', ...' * (len(lacking) > 10)}")
            say(f"Site {site}: {'; '.join(facts)}.")
        if values := self.overview.mask_values:
            pairs = sorted(zip(values, labels, strict=True))
            key = ", ".join(f"{value} {label}" for value, label in pairs)
            say(f"The model's masks will hold: {key}.")

    def _terms(self, settings: Settings, plan: SplitPlan, run: str, noise: Noise | None) -> Terms:
        setup = Setup(
            labels=self.overview.labels,
            renames=self._renames,
            plan=plan,
            learner=settings.learner,
            threads=settings.network.threads,
        )
        members = {
            site: Member(
                mask_key=greeting.mask_key,
                fingerprint=greeting.fingerprint,
                evaluates=site in self._evaluating,
            )
            for site, greeting in self._greetings.items()
        }
        return Terms(
            run=run,
            members=members,
            masked=settings.federation.mode == "masked",
            min_people=self._min_people,
            min_sites=self._min_sites,
            quorum=self._quorum,
            compression=settings.federation.compression,
            keep=settings.federation.keep,
            noise=noise,
            setup=setup.model_dump(mode="json"),
        )

    def _deal(self, settings: Settings, plan: SplitPlan, run: str, noise: Noise | None) -> Terms:
        """Into fewer folds than planned, where some would be too thin to sum."""
        fewest = min(plan.folds, 2 if settings.folds == 1 else 3)
        for folds in range(plan.folds, fewest - 1, -1):
            fewer = plan.model_copy(update={"folds": folds})
            terms = self._take_census(self._terms(settings, fewer, run, noise))
            lacks = filter(None, (terms.too_few([c], terms.members) for c in possible_cells(fewer)))
            if not terms.masked or not (lack := next(lacks, None)):
                if folds < plan.folds:
                    self._progress.say(f"Cross-validating on {folds} folds, so that none is thin.")
                return terms
        raise FedflockError(
            f"One part of the split would cover only {lack} that a masked total needs: "
            "add people, or raise data.test_share and data.validation_share."
        )

    def _take_census(self, terms: Terms) -> Terms:
        members = dict(terms.members)
        prepare, wait = letters.Prepare(terms=terms), self.settings.federation.wait
        for site, reply in self._post.insist(prepare, members, letters.Prepared, wait).items():
            if isinstance(reply, letters.Refused):
                raise FedflockError(
                    f"Site {site} {letters.REASONS[reply.reason]}: see what its terminal says."
                )
            if sum(reply.census.samples.values()) > self._data[site].samples:
                raise FedflockError(f"Site {site} {letters.REASONS['counts']}: leave it out.")
            members[site] = members[site].model_copy(update={"census": reply.census})
        return terms.model_copy(update={"members": members})


def _data_of(site: str, greeting: Greeting) -> SiteData:
    try:
        return SiteData.model_validate(greeting.data)
    except ValidationError as error:
        problem = error.errors()[0]
        raise FedflockError(
            f"Site {site} gave an impossible value for its {problem['loc'][0]} "
            f"({problem['msg']}): name the other sites in federation.train."
        ) from None
