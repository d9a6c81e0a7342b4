"""Synthetic wristband recordings and feature tables."""

import numpy as np

STAGES = [("calm", 0, 100), ("tense", 100, 200), ("calm", 200, 300), ("tense", 300, 400)]
FOREST = {"forest.trees": 16, "forest.depth": 5}
START = 1_700_000_000


def write_recordings(root, people=6, *, first=0, effect=1.0):
    """E4 exports in which tension raises the heart rate and the skin conductance."""
    lines = ["subject,label,start_s,end_s"]
    for person in range(first, first + people):
        rng, folder = np.random.default_rng(person), root / f"P{person}"
        folder.mkdir(parents=True)
        for name, rate, delay, level, rise, noise in [
            ("HR", 1, 10, rng.uniform(60, 80), 15, 3),
            ("EDA", 4, 0, rng.uniform(1, 5), 1, 0.1),
            ("TEMP", 4, 0, rng.uniform(31, 35), 0, 0.1),
        ]:
            times = np.arange(delay, 401, 1 / rate)
            values = level + effect * rise * (times // 100 % 2) + rng.normal(0, noise, len(times))
            np.savetxt(folder / f"{name}.csv", [START + delay, rate, *values], "%.4f")
        beats = rng.uniform(0.7, 0.9, 480)
        rows = [f"{time:.4f},{beat:.4f}" for time, beat in zip(beats.cumsum(), beats, strict=True)]
        (folder / "IBI.csv").write_text("\n".join([f"{START}.0, IBI", *rows]))
        lines += [f"P{person},{label},{start},{end}" for label, start, end in STAGES]
    (root / "labels.csv").write_text("\n".join(lines))
    return root


def write_table(path, people=9, *, seed=0):
    """`a` and `b` each tell the label with noise of their own; a fifth of each is missing."""
    rng, lines = np.random.default_rng(seed), ["Who,Mood,a,b"]
    for row in range(100 * people):
        values = np.where(rng.random(2) < 0.2, np.nan, 1.5 * (row % 2) + rng.normal(size=2))
        lines.append(f"p{seed}-{row // 100},{'xy'[row % 2]},{values[0]:.3f},{values[1]:.3f}")
    path.write_text("\n".join(lines))
    return path
