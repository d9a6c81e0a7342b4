"""Fuse SWELL-KW's physiology and face features, over five folds of unseen people.

python benchmarks/fusion.py "Behavioral-features - per minute.csv"
"""

import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import fedflock

FOLDS = 5
COLUMNS = {"physiology": "HR,RMSSD,SCL", "face": "Squality:SAu43_EyesClosed"}
SETTINGS = {
    "data.label_column": "Condition",
    "data.subject_column": "PP",
    "data.label_map": {"n": "neutral", "t": "stress", "i": "stress", "r": ""},
}


def main(table: str) -> None:
    header, *rows = Path(table).read_text().splitlines()
    people = sorted({row.partition(",")[0] for row in rows})
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for fold in range(FOLDS):
        with tempfile.TemporaryDirectory() as scratch:
            training, test = Path(scratch, "training.csv"), Path(scratch, "test.csv")
            held_out = tuple(f"{person}," for person in people[fold::FOLDS])
            training.write_text(
                "\n".join([header, *(r for r in rows if not r.startswith(held_out))])
            )
            test.write_text("\n".join([header, *(r for r in rows if r.startswith(held_out))]))
            runs = [Path(scratch, name) for name in COLUMNS]
            for run, features in zip(runs, COLUMNS.values(), strict=True):
                fedflock.train(
                    training, run, set=SETTINGS | {"data.features": features}, quiet=True
                )
            for part in fedflock.evaluate(runs, test, quiet=True).presence:
                has = " and ".join(
                    n for n, there in zip(COLUMNS, part.answered, strict=True) if there
                )
                accuracies = dict(zip(COLUMNS, part.runs, strict=True), fused=part.fused, rows=1)
                for name in (has, "all"):
                    for key, share in accuracies.items():
                        totals[name][key] += part.samples * (0.5 if share is None else share)
    print("A model with nothing to go on is given half of those rows, as for a guess.")
    for name, total in totals.items():
        count = total.pop("rows")
        print(f"{name}, {count:.0f} rows:", *(f"{k} {v / count:.3f}" for k, v in total.items()))


if __name__ == "__main__":
    main(sys.argv[1])
