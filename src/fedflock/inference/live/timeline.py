"""Lines joined into spans of one label, for a closing summary and a CSV file."""

import csv
from collections import defaultdict, deque
from collections.abc import Collection, Mapping
from typing import NamedTuple, TextIO

from fedflock.spreadsheets import text_cell

_SHORTEST_S = 0.5
"""A label that flickers for less than this does not end a span."""
_SPANS_SHOWN = 20


class Span(NamedTuple):
    start_s: float
    end_s: float
    label: str


class Timeline:
    """Spans go to `file` as they end; only totals and the latest few stay in memory.

    With `ahead`, the label of a head that faces the camera, the summary lists the spans away.
    """

    def __init__(self, ahead: str | None = None, file: TextIO | None = None) -> None:
        self._ahead, self._file = ahead, file
        self._open: Span | None = None
        self._rival: Span | None = None
        """The latest label, starting from when the open span's was last seen."""
        self._latest_s = self._step_s = 0.0
        self._totals: defaultdict[str, float] = defaultdict(float)
        self._shown: deque[tuple[float, float, list[str]]] = deque(maxlen=_SPANS_SHOWN)
        self._count = 0

    def add(self, time_s: float, label: str) -> None:
        if self._open is None:
            _write(self._file, *Span._fields)
            self._open, self._latest_s = Span(time_s, time_s, label), time_s
        self._step_s, self._latest_s = time_s - self._latest_s, time_s
        self._settle(time_s)
        since_s = self._rival.start_s if self._rival else time_s
        self._rival = None if label == self._open.label else Span(since_s, time_s, label)

    def close(self) -> None:
        end_s = self._latest_s + self._step_s
        self._settle(end_s)
        if self._open:
            self._record(self._open._replace(end_s=end_s))
        self._open = None

    def summary(self) -> list[str]:
        whole_s = sum(self._totals.values())
        if not whole_s:
            return []
        lines = [f"In {_clock(whole_s)}: {_shares(self._totals, whole_s)}."]
        if self._ahead:
            away_s = whole_s - self._totals.get(self._ahead, 0)
            lines.append(f"Spans looking away or unseen: {self._count:,}, {_clock(away_s)} in all.")
        if earlier := self._count - len(self._shown):
            lines.append(f"  {earlier:,} earlier spans, which --timeline lists, and then:")
        return lines + [
            f"  {_clock(start_s)} to {_clock(end_s)}  {', '.join(labels)}"
            for start_s, end_s, labels in self._shown
        ]

    def _settle(self, time_s: float) -> None:
        """End the open span once its label has been gone for long enough."""
        if self._open and self._rival and time_s - self._rival.start_s >= _SHORTEST_S:
            self._record(self._open._replace(end_s=self._rival.start_s))
            self._open, self._rival = self._rival, None

    def _record(self, span: Span) -> None:
        _write_span(self._file, span)
        self._totals[span.label] += span.end_s - span.start_s
        if span.label == self._ahead:
            return
        if self._ahead and self._shown and self._shown[-1][1] == span.start_s:
            start_s, _, labels = self._shown.pop()
            self._shown.append((start_s, span.end_s, list(dict.fromkeys([*labels, span.label]))))
        else:
            self._shown.append((span.start_s, span.end_s, [span.label]))
            self._count += 1


class ObjectTimeline:
    """A span for each time that a label is in sight. Those of different labels may overlap."""

    def __init__(self, file: TextIO | None = None) -> None:
        self._file = file
        self._open: dict[str, Span] = {}
        self._in_sight: Collection[str] = ()
        self._first_s: float | None = None
        self._latest_s = self._step_s = 0.0
        self._totals: defaultdict[str, float] = defaultdict(float)

    def add(self, time_s: float, labels: Collection[str]) -> None:
        if self._first_s is None:
            _write(self._file, *Span._fields)
            self._first_s = self._latest_s = time_s
        self._step_s = time_s - self._latest_s
        self._advance(time_s, _SHORTEST_S)
        self._in_sight = labels

    def close(self) -> None:
        self._advance(self._latest_s + self._step_s, 0)

    def summary(self) -> list[str]:
        if not (whole_s := self._latest_s - (self._first_s or 0)):
            return []
        return [
            f"In sight during {_clock(whole_s)}: {_shares(self._totals, whole_s) or 'nothing'}."
        ]

    def _advance(self, time_s: float, patience_s: float) -> None:
        """The last frame lasted until now. End the spans that have been gone for long enough."""
        for label in self._in_sight:
            span = self._open.get(label, Span(self._latest_s, time_s, label))
            self._open[label] = span._replace(end_s=time_s)
        self._latest_s = time_s
        for span in sorted(s for s in self._open.values() if time_s - s.end_s >= patience_s):
            _write_span(self._file, self._open.pop(span.label))
            self._totals[span.label] += span.end_s - span.start_s


def _write_span(file: TextIO | None, span: Span) -> None:
    _write(file, f"{span.start_s:.3f}", f"{span.end_s:.3f}", text_cell(span.label))


def _write(file: TextIO | None, *cells: str) -> None:
    if file:
        csv.writer(file, lineterminator="\n").writerow(cells)
        file.flush()


def _shares(totals: Mapping[str, float], whole_s: float) -> str:
    by_time = sorted(totals.items(), key=lambda total: -total[1])
    return ", ".join(f"{label} {seconds / whole_s:.0%}" for label, seconds in by_time)


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    hours = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
    return f"{hours}:{tenths / 10:04.1f}"
