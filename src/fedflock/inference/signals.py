"""A model of wearable signals, on whole recordings or on a live stream."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence

import numpy as np

from fedflock.arrays import Floats
from fedflock.data.recordings import Channel, Recording
from fedflock.errors import FedflockError
from fedflock.features.conditioning import Conditioner, condition
from fedflock.features.windows import MEMORY, Series, series_names
from fedflock.inference.cards import SignalCard
from fedflock.inference.model import Answer, VectorModel

_MOST_WAITING = 100_000
_LONGEST_STEP = 3600
_LEAST_SECONDS = 5


class SignalModel(VectorModel):
    card: SignalCard

    @property
    def channels(self) -> tuple[str, ...]:
        return self.card.preprocessing.channels

    def __call__(self, recording: Recording, seconds: Sequence[int]) -> list[Answer | None]:
        """For the window that ends at each second. None where no sensor had a recent value."""
        return self.at(condition(recording), np.ravel(seconds).astype(int).tolist())

    def lacking(self, recording: Recording, name: object) -> list[str]:
        """The model's channels that a recording does not have, which must not be all of them."""
        lacking = [channel for channel in self.channels if channel not in recording]
        if len(lacking) == len(self.channels):
            raise FedflockError(
                f"{name} has none of the model's channels: name its columns {', '.join(lacking)}."
            )
        return lacking

    def at(self, series: Series, seconds: Sequence[int]) -> list[Answer | None]:
        """As a call, on signals that are already conditioned."""
        used = [series[name] for name in series_names(self.channels) if name in series]
        heard = ~np.isnan(np.atleast_2d(used)).all(axis=0)
        ends = [second for second in seconds if second < len(heard) and heard[second]]
        answers = self.answers(self.card.preprocessing(series, np.array(ends))) if ends else []
        by_end = dict(zip(ends, answers, strict=True))
        return [by_end.get(second) for second in seconds]

    def stream(self) -> "SignalStream":
        return SignalStream(self)


class SignalStream:
    """Gives the answers that the whole recording would, in constant memory."""

    def __init__(self, model: SignalModel) -> None:
        self._model, self._conditioner = model, Conditioner(model.channels)
        self._waiting: defaultdict[str, deque[tuple[float, float]]] = defaultdict(deque)
        self._recent: Series = {name: np.zeros(0) for name in series_names(model.channels)}
        self._second = self._answered = -1
        self._answer: Answer | None = None

    def push(self, channel: str, time_s: float, value: float) -> None:
        """`time_s` counts from the start, and rises within a channel. Unused ones are ignored."""
        if channel in self._model.channels and math.isfinite(time_s + value):
            self._waiting[channel].append((round(time_s, 4), value))
            if len(self._waiting[channel]) > _MOST_WAITING:
                self._advance(math.ceil(time_s) - 1)

    def answer(self, time_s: float) -> Answer | None:
        """For the last whole second. None at first, and while no sensor has a recent value."""
        self._advance(math.floor(time_s))
        if self._answered != self._second and self._second >= _LEAST_SECONDS:
            last = min(self._second, MEMORY)
            (self._answer,), self._answered = self._model.at(self._recent, [last]), self._second
        return self._answer

    def _advance(self, second: int) -> None:
        if second - self._second > 24 * _LONGEST_STEP:  # A clock that jumps must not stall us.
            self._conditioner.skip_to(second - _LONGEST_STEP)
            self._second = second - _LONGEST_STEP - 1
        while self._second < second:
            self._second = min(second, self._second + _LONGEST_STEP)
            due = {name: Channel(*self._take(samples)) for name, samples in self._waiting.items()}
            for name, values in self._conditioner(due, self._second).items():
                self._recent[name] = np.append(self._recent[name], values)[-MEMORY - 1 :]

    def _take(self, samples: deque[tuple[float, float]]) -> Floats:
        due = []
        while samples and samples[0][0] <= self._second:
            due.append(samples.popleft())
        return np.array(due, float).reshape(-1, 2).T
