"""One attempt at hearing from sites: masked and summed, or inspected one by one."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from fedflock.arrays import Arrays
from fedflock.errors import FedflockError
from fedflock.federation.privacy import masking
from fedflock.federation.remote import letters
from fedflock.federation.remote.checks import fault_in, layout_of, size_of_layout
from fedflock.federation.remote.compression import expand
from fedflock.federation.remote.letters import Layout, Question, Refused, Terms, cells_of
from fedflock.federation.remote.parcels import pack_arrays, unpack_arrays
from fedflock.federation.remote.post import Post
from fedflock.federation.seam import Request


class Inquiry:
    """A request, ready to be sent as often as it takes."""

    def __init__(self, request: Request) -> None:
        self.request, self.question = request, Question.of(request)
        self.body = pack_arrays(request.arrays)
        self.digest = self.question.digest(self.body)
        self.cells = cells_of(request)


class Attempt:
    """Afterwards, each site asked is among the `survivors` or has an entry in `faults`.

    It is in both if its reply counted, but it then failed to help with unmasking.
    """

    def __init__(self, post: Post, terms: Terms, inquiry: Inquiry, sites: Sequence[str]) -> None:
        self._post, self._terms, self._inquiry = post, terms, inquiry
        self._round = letters.Round(
            nonce=secrets.token_hex(32),
            question=inquiry.digest,
            weighting=inquiry.question.weighting(),
            cells=inquiry.cells,
            sites=tuple(sites),
        )
        ask = letters.Ask(terms=terms, question=inquiry.question, round=self._round)
        self._letters = dict.fromkeys(sites, ask)
        self.survivors: list[str] = []
        self.faults: dict[str, str] = {}
        self.layout: Layout = ()
        """Of the survivors' replies, or else of a reply that was withheld."""

    def inspected(self) -> dict[str, Arrays]:
        replies, by_layout = {}, defaultdict(list)
        for site, reply, body in self._post.send(self._letters, letters.Plain, self._inquiry.body):
            if isinstance(reply, Refused):
                self._refuse(site, reply)
                continue
            try:
                weights = self._inquiry.request.arrays.get("weights", np.empty(0))
                arrays = expand(unpack_arrays(body), weights.size)
            except ValueError:
                self.faults[site] = "garbled"
                continue
            if fault := self._fault_in(arrays, [site]):
                self._refuse(site, Refused(reason=fault, layout=layout_of(arrays)))
            else:
                replies[site] = {name: arrays[name].astype(t) for name, t, _ in layout_of(arrays)}
                by_layout[layout_of(arrays)].append(site)
        self._follow_majority(by_layout)
        return {site: replies[site] for site in self.survivors}

    def masked(self, may_unmask: Callable[[list[str]], bool]) -> Arrays | None:
        """The total; or None, with nothing unmasked, if `may_unmask` declines the survivors."""
        sums: dict[Layout, masking.Words] = {}
        boxes, by_layout = {}, defaultdict(list)
        for site, reply, body in self._post.send(self._letters, letters.Masked, self._inquiry.body):
            if isinstance(reply, Refused):
                self._refuse(site, reply)
            elif len(body) != 8 * (size_of_layout(reply.layout) + 1):
                self.faults[site] = "garbled"
            else:
                words = np.frombuffer(body, masking.WORD)
                if reply.layout in sums:
                    sums[reply.layout] += words
                else:
                    sums[reply.layout] = words if words.flags.writeable else words.copy()
                boxes[site] = reply.boxes
                by_layout[reply.layout].append(site)
        self._follow_majority(by_layout)
        if not may_unmask(self.survivors):
            return None
        seeds = self._collect_seeds(boxes)
        if (streams := masking.streams_to_remove(self._round, self.survivors, seeds)) is None:
            return None
        masking.apply_streams(sums[self.layout], streams)
        try:
            total = masking.decode(sums[self.layout], self.layout)
        except ValueError:
            raise self._spoiled("sent values whose masks do not cancel") from None
        if fault := self._fault_in(total, self.survivors):
            raise self._spoiled(letters.REASONS[fault])
        return total

    def _collect_seeds(self, boxes: dict[str, dict[str, str]]) -> dict[str, letters.Seeds]:
        unmask = {
            site: letters.Unmask(
                terms=self._terms,
                round=self._round,
                survivors=tuple(self.survivors),
                boxes={s: boxes[s][site] for s in self.survivors if site in boxes[s]},
            )
            for site in self.survivors
        }
        seeds, is_refused = {}, False
        for site, reply, _ in self._post.send(unmask, letters.Seeds):
            if isinstance(reply, Refused):
                self.faults[site] = reply.reason
                is_refused |= reply.reason in ("too-few", "repeated")
            else:
                seeds[site] = reply
        # The shares are for a site that died, not for overruling one that said no.
        return {} if is_refused else seeds

    def _refuse(self, site: str, refused: Refused) -> None:
        self.faults[site] = refused.reason
        self.layout = self.layout or refused.layout

    def _follow_majority(self, by_layout: dict[Layout, list[str]]) -> None:
        """Only a request knows its reply's shapes, so the sites vote. A tie leaves nobody."""
        heard = sum(map(len, by_layout.values()))
        for layout, sites in by_layout.items():
            if 2 * len(sites) > heard and self._fits_the_model(layout):
                self.layout, self.survivors = layout, sorted(sites)
            else:
                self.faults.update(dict.fromkeys(sites, "shapes"))

    def _fits_the_model(self, layout: Layout) -> bool:
        weights = self._inquiry.request.arrays.get("weights")
        shapes = [shape for name, _, shape in layout if name == "update"]
        return weights is None or all(shape == weights.shape for shape in shapes)

    def _fault_in(self, arrays: Arrays, sites: Sequence[str]) -> str | None:
        members, cells = self._terms.members, self._inquiry.cells
        samples = sum(members[site].census.samples_in(cells) for site in sites)
        bound = masking.largest_value(len(self._round.sites)) * len(sites)
        return fault_in(arrays, None if self._terms.noise else samples, bound)

    def _spoiled(self, how: str) -> FedflockError:
        return FedflockError(
            f"One of the sites {', '.join(self.survivors)} {how}, and the total was discarded: "
            "masking hides which, so find it with federation.mode=inspected."
        )
