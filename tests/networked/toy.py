"""The real coordinator and site logic around toy data, on a line that is a function call."""

import os
from contextlib import ExitStack

import numpy as np

from fedflock.checkpoints import Checkpoints
from fedflock.federation.parties.folders import SiteFolder
from fedflock.federation.privacy.noise import Bounded
from fedflock.federation.privacy.policy import Policy
from fedflock.federation.remote.carrier import RemoteFederation
from fedflock.federation.remote.journal import Journal
from fedflock.federation.remote.letters import LETTERS, Census, Greeting, Hello, Member, Terms
from fedflock.federation.remote.post import Post
from fedflock.federation.remote.responder import Responder
from fedflock.federation.remote.settings import FederationSettings
from fedflock.federation.seam import Request
from fedflock.progress import Progress

SIZE = 1000
QUIET = Progress(quiet=True)


class Step(Request):
    cells: tuple[int, ...] = (0,)
    number: int = 0
    focus: float = 0.0
    usual_loss: float = 0.0

    def answer(self, site):
        return {"update": site.update * site.samples, "samples": np.array(site.samples)}


def step(number=0):
    return Step(number=number, arrays={"weights": np.zeros(SIZE, np.float32)})


class ToySite:
    fingerprint, keeps_model = "toy", False

    def __init__(self, seed, samples, people):
        self.update = np.random.default_rng(seed).normal(size=SIZE).astype(np.float32)
        self.samples, self.census = samples, Census(people={0: people}, samples={0: samples})

    def describe(self):
        return {}

    def prepare(self, terms, name):
        return self.census

    def admit(self, question, arrays):
        return Step(**question.values, arrays=arrays)

    def answer(self, request):
        return request.answer(self)

    def answer_bounded(self, request, noise):
        return Bounded({"update": np.zeros(20_000)}, {"update": 3.0}, ["someone"])


class ToyFederation(ExitStack):
    """`meddle(site, letter, reply)` may return what the coordinator gets in the reply's place."""

    def __init__(self, root, samples=(10, 20, 30), people=2, policy=None, **terms):
        super().__init__()
        self.root, self.sites, self.responders = root, {}, {}
        self.heard, self.away = [], set()
        self.meddle = lambda site, letter, reply: None
        for seed, count in enumerate(samples):
            name = f"s{seed}"
            (folder := SiteFolder(root / name)).create(name, None)
            self.sites[name] = site = ToySite(seed, count, people)
            responder = Responder(folder, policy or Policy(inspected=True), site, QUIET)
            self.responders[name] = self.enter_context(responder)
        self.post = Post(self, 1)
        members = {
            name: Member(
                mask_key=reply.mask_key,
                fingerprint=reply.fingerprint,
                evaluates=False,
                census=self.sites[name].census,
            )
            for name, reply, _ in self.post.send(dict.fromkeys(self.sites, Hello()), Greeting)
        }
        usual = {"masked": True, "min_people": 2, "min_sites": 2, "quorum": 2, "setup": {}}
        self.terms = Terms(run=os.urandom(32).hex(), members=members, **usual | terms)

    def carrier(self, budget=None, state="state", **settings):
        mode = "masked" if self.terms.masked else "inspected"
        journal = Journal(Checkpoints(self.root / state), list(self.sites), QUIET)
        chosen = FederationSettings(mode=mode, wait=0, **settings)
        return RemoteFederation(self.post, self.terms, chosen, journal, QUIET, budget=budget)

    def expected(self, *names):
        return sum(self.sites[name].update * self.sites[name].samples for name in names)

    def ready(self):
        return set(self.sites) - self.away

    def exchange(self, parcels, seconds):
        for site, parcel in parcels.items():
            letter, reply = (
                LETTERS.validate_json(parcel.header),
                self.responders[site].respond(parcel),
            )
            self.heard.append((site, letter, reply._replace(body=bytes(reply.body))))
            yield site, self.meddle(site, letter, reply) or reply
