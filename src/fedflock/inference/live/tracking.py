"""Faces from frame to frame: a finder searches now and then, and their looks carry them between."""

import itertools
from dataclasses import dataclass

import cv2
import numpy as np

from fedflock.arrays import Pixels
from fedflock.features.faces import Box, FaceFinder

_SEARCH_EVERY_FRAMES = 15
_SEARCH_EMPTY_EVERY_FRAMES = 8
_SEARCH_EVERY_S = 0.5
_CUT = 12
"""The mean change between two frames, in grey levels, that calls for a search at once."""
_SAME_FACE = 0.4
_HOLD_PER_FIND_S = 2.0
"""Holding is earned, since the finder's mistakes seldom repeat."""
_REMEMBER_S = 2.0
"""A face that is lost and found again within this time keeps its number."""
_STAYS_FIRST = 1.25
"""How much wider than the first face another must be to take its place."""

_PATCH = 32
_REACH = 16
_LOST_BELOW = 0.55
_RENEW_BELOW = 0.9
"""Renewing the patch follows a turning head, and renewing it no more than need be limits drift."""
_LEAST_CONTRAST = 2


@dataclass(eq=False)
class Track:
    number: int
    box: Box
    patch: Pixels
    found_s: float
    """When the finder last found it."""
    visible_s: float
    finds: int = 1
    is_held: bool = False
    """Whether the last search missed it."""

    def follow(self, grey: Pixels) -> bool:
        """Move the box to where the patch matches best, if it matches anywhere near."""
        area = _sample(grey, self.box, _REACH)
        scores = cv2.matchTemplate(area, self.patch, cv2.TM_CCOEFF_NORMED)
        _, score, _, (left, top) = cv2.minMaxLoc(scores)
        matched = area[top : top + _PATCH, left : left + _PATCH]
        if score < _LOST_BELOW or matched.std() < _LEAST_CONTRAST:
            return False
        x, y, width, height = self.box
        x, y = x + (left - _REACH) * width / _PATCH, y + (top - _REACH) * height / _PATCH
        if not (0 < x + width / 2 < grey.shape[1] and 0 < y + height / 2 < grey.shape[0]):
            return False
        self.box = Box(x, y, width, height)
        if score < _RENEW_BELOW:
            self.patch = matched
        return True


class FaceTracker:
    """A face that the finder misses, as when the head turns, is followed for up to `hold_s`."""

    def __init__(self, finder: FaceFinder, hold_s: float, *, search_always: bool = False) -> None:
        self._finder, self._hold_s, self._search_always = finder, hold_s, search_always
        self._numbers = itertools.count(1)
        self._visible: list[Track] = []
        self._lost: list[Track] = []
        self._thumbnail: cv2.typing.MatLike | None = None
        self._searched_s = 0.0
        self._frames_unsearched = 0

    def __call__(self, image: Pixels, time_s: float) -> list[Track]:
        """The faces in this frame, the most prominent first."""
        grey = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), np.uint8)
        before = self._visible
        self._visible = [track for track in before if track.follow(grey)]
        self._frames_unsearched += 1
        due = _SEARCH_EVERY_FRAMES if before else _SEARCH_EMPTY_EVERY_FRAMES
        if (
            self._is_cut(grey)
            or self._search_always
            or self._frames_unsearched >= due
            or time_s - self._searched_s >= _SEARCH_EVERY_S
            or len(self._visible) < len(before)
            or any(track.finds == 1 for track in before)
        ):
            self._search(image, grey, time_s, [*before, *self._lost])
        for track in self._visible:
            track.visible_s = time_s
        first = before[0] if before else None
        self._visible.sort(key=lambda t: -t.box.width * (_STAYS_FIRST if t is first else 1))
        return self._visible

    def _is_cut(self, grey: Pixels) -> bool:
        before, self._thumbnail = self._thumbnail, cv2.resize(grey, (64, 48))
        return before is None or cv2.absdiff(before, self._thumbnail).mean() > _CUT

    def _search(self, image: Pixels, grey: Pixels, time_s: float, known: list[Track]) -> None:
        self._searched_s, self._frames_unsearched = time_s, 0
        followed, self._visible = self._visible, []
        for box in self._finder(image, everyone=True):
            patch = _sample(grey, box)
            track = max(known, key=lambda track: box.overlap(track.box), default=None)
            if track and box.overlap(track.box) >= _SAME_FACE:
                known.remove(track)
                track.box, track.patch, track.found_s, track.is_held = box, patch, time_s, False
                track.finds += 1
            else:
                track = Track(next(self._numbers), box, patch, time_s, time_s)
            self._visible.append(track)
        self._lost = []
        for track in known:
            if track in followed and self._may_hold(track, time_s):
                track.is_held = True
                self._visible.append(track)
            elif time_s - track.visible_s < _REMEMBER_S:
                self._lost.append(track)

    def _may_hold(self, track: Track, time_s: float) -> bool:
        earned_s = min(self._hold_s, _HOLD_PER_FIND_S * (track.finds - 1))
        is_apart = all(track.box.overlap(other.box) < _SAME_FACE for other in self._visible)
        return is_apart and time_s - track.found_s < earned_s


def _sample(grey: Pixels, box: Box, border: int = 0) -> Pixels:
    """The box at a fixed small size, with `border` pixels of that size around it."""
    # Sampled at twice the size and then averaged, or fine detail would alias.
    side = _PATCH + 2 * border
    across, down = box.width / _PATCH, box.height / _PATCH
    to_frame = [[across / 2, 0, box.x - border * across], [0, down / 2, box.y - border * down]]
    fine = cv2.warpAffine(
        grey,
        np.array(to_frame),
        (2 * side, 2 * side),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return np.asarray(cv2.resize(fine, (side, side), interpolation=cv2.INTER_AREA), np.uint8)
