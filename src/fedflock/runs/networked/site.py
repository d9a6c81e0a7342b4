"""A site's samples, as the holder behind its replies."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fedflock.arrays import Arrays
from fedflock.data.names import fold
from fedflock.data.splits import DROPPED, TEST, assign_cells
from fedflock.features.faces import FinderName, best_finder, finder_at_hand
from fedflock.federation.privacy.noise import Bounded
from fedflock.federation.privacy.policy import Policy
from fedflock.federation.remote.letters import Census, Noise, Question, Refusal, Terms
from fedflock.federation.seam import Request, Trained
from fedflock.files import cache_folder
from fedflock.learners.head.requests import ScoreOwnHeads, SumFeatures
from fedflock.learners.head.views import views
from fedflock.learners.site import Site
from fedflock.progress import Progress
from fedflock.records import unless_auto
from fedflock.runs.holdings import Holdings
from fedflock.runs.networked import catalogue
from fedflock.runs.networked.combining import mask_values
from fedflock.runs.networked.footprint import frugally
from fedflock.runs.networked.limits import Holding
from fedflock.runs.networked.personal.choice import folder_for, keep_model
from fedflock.runs.networked.private import answer_bounded
from fedflock.runs.networked.setup import Setup, SiteData
from fedflock.settings import Settings, with_values
from fedflock.threads import cores

_MOST_FOLDS = 20
_MOST_VIEWS = 8
_TOO_SMALL_TO_CROP = 96


class SiteSamples:
    def __init__(
        self,
        data: Path,
        settings: Settings,
        policy: Policy,
        out: Path | None,
        progress: Progress,
        *,
        is_beside_coordinator: bool,
    ) -> None:
        if out:
            out.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.holdings = Holdings(data, settings, progress, memory=0)
        self.fingerprint, self.keeps_model = self.holdings.fingerprint, out is not None
        self._settings, self._policy, self._out, self._progress = settings, policy, out, progress
        self._is_beside, self._run = is_beside_coordinator, ""
        self._views: set[object] = set()
        self._maps: object = None
        self._site: Site[Any]
        self._setup: Setup
        self._holding: Holding

    def describe(self) -> dict[str, Any]:
        overview = vars(self.holdings.overview) | {"finder": self._finder()}
        return {name: overview[name] for name in SiteData.model_fields}

    def prepare(self, terms: Terms, name: str) -> Census:
        setup, own = Setup.model_validate(terms.setup), self.holdings.overview.labels
        if setup.plan.folds > _MOST_FOLDS:
            raise Refusal("request", f"{setup.plan.folds} folds are too many.")
        if terms.run != self._run:
            self._run, self._views, self._maps = terms.run, set(), None
            self.holdings.store.forget()
        store, number = self.holdings.store, list(terms.members).index(name)
        # Sites that share a machine divide its cores as simulated ones do.
        share = max(cores() // max(len(terms.members), 3), 1) if self._is_beside else cores()
        threads = min(unless_auto(setup.threads, share), cores())
        settings = with_values(
            self._settings, {"learner": setup.learner, "network.threads": threads}
        )
        site = self.holdings.as_one_site(settings, setup.plan, own, number)
        places = {label: setup.labels.index(setup.renames.get(label, label)) for label in own}
        labels, cells = np.array([*places.values()])[site.labels], site.cells
        if evaluates := terms.members[name].evaluates:
            cells = np.full_like(cells, TEST)
        elif terms.noise:  # One person's labels must not move other people between cells.
            unlabelled = [replace(sample, label="") for sample in store.samples]
            cells = assign_cells(unlabelled, store.digests, setup.plan, number)
        classes = len(setup.labels)
        self._site = replace(site, labels=labels, classes=classes, cells=cells, places=places)
        self._setup, self._holding = setup, Holding(len(cells), classes, may_train=not evaluates)
        held = {cell: site.people[cells == cell] for cell in sorted({*cells.tolist()} - {DROPPED})}
        return Census(
            people={cell: len(np.unique(people)) for cell, people in held.items()},
            samples={cell: len(people) for cell, people in held.items()},
        )

    def admit(self, question: Question, arrays: Arrays) -> Request:
        request = catalogue.admit(question, arrays, self._policy, self._holding)
        fields = dict(request)
        views = self._views | {fields.get("preprocessing")}
        maps = (fields["source"], fields["views"]) if "source" in fields else self._maps
        # A scene's backbone maps can take gigabytes, so a run gets one set.
        if len(views) > _MOST_VIEWS or self._maps not in (None, maps):
            raise Refusal("request", "The run asks for too many copies of the images.")
        self._views, self._maps = views, maps
        return request

    def answer(self, request: Request) -> Arrays:
        if isinstance(request, SumFeatures):  # First, so that no sums lie beside a backbone.
            for view in views(request.taps[0], request.mirror, self._site.classes):
                with frugally():
                    request.features(self._site, view)
        with frugally() if isinstance(request, ScoreOwnHeads) else nullcontext():
            reply = request.answer(self._site)
        self.holdings.store.page_out()
        return reply

    def answer_bounded(self, request: Request, noise: Noise) -> Bounded:
        return answer_bounded(request, self._site, noise)

    def keep(self, tested: Sequence[Trained], final: Trained) -> None:
        if self._out:
            # The model answers in the agreed labels, so `evaluate` needs both renamings.
            renames, own = self._setup.renames, self._settings.data.label_map
            label_map = renames | {old: renames.get(fold(new), new) for old, new in own.items()}
            data = self._settings.data.model_copy(update={"label_map": label_map})
            out = folder_for(self._out, self._run)
            overview, labels = self.holdings.overview, self._setup.labels
            # Its masks hold this site's own values, whatever the other sites use.
            wishes = zip(overview.labels, overview.mask_values, strict=False)
            values = mask_values(labels, renames, wishes)
            overview = replace(overview, labels=labels, mask_values=values)
            choice = keep_model(out, self._site, tested, final, overview, data)
            self._progress.say(f"{choice.summary()} See {out}")

    def _finder(self) -> FinderName:
        """A download is tried only by a site that has yet to fetch its other weights too."""
        if self.holdings.overview.short_side <= _TOO_SMALL_TO_CROP:
            return "cascade"
        return finder_at_hand() if any(cache_folder().glob("backbone-*")) else best_finder()
