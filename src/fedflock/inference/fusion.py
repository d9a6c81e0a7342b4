"""Several models' answers about one moment -> one answer."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from fedflock.errors import unknown_name
from fedflock.inference.model import Answer

Rule = Literal["confidence", "vote"]


def rule_named(name: str) -> Rule:
    rules: dict[str, Rule] = {rule: rule for rule in get_args(Rule)}
    if name.lower() not in rules:
        raise unknown_name("fusion rule", name, rules)
    return rules[name.lower()]


def fuse(answers: Sequence[Answer | None], rule: Rule, labels: Sequence[str]) -> Answer | None:
    """None stands for a missing face or sensor; the other models then decide alone.

    `confidence` averages the calibrated probabilities, each weighted by how far it is from a
    uniform guess. `vote` is FedMultiEmo's majority, with ties going to the summed probability.
    """
    given = [answer for answer in answers if answer is not None]
    if len(given) < 2:
        return next(iter(given), None)
    each = np.array([answer.probabilities for answer in given], float)
    if rule == "vote":
        fused = each.mean(axis=0)
        best = int(np.argmax(np.bincount(each.argmax(axis=1), minlength=len(labels)) + fused / 2))
    else:
        information = (each * np.log(np.maximum(each * len(labels), 1e-30))).sum(axis=1)
        fused = np.average(each, axis=0, weights=np.maximum(information, 1e-9))
        best = int(fused.argmax())
    return Answer(labels[best], float(fused[best]), fused, any(a.face_missing for a in given))
