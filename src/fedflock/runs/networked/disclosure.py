"""What `join` tells a site's operator before it connects."""

import textwrap
from pathlib import Path

from fedflock.data.overview import Overview
from fedflock.federation.privacy.policy import Policy

_WIDTH = 80
_IMAGES = "its images' typical size and shape, and whether they are grey"
_FORMS = {
    "images": _IMAGES,
    "objects": f"{_IMAGES}; the size of its smaller boxes",
    "masks": f"{_IMAGES}; the value of each label in its masks",
}


def disclosure(policy: Policy, data: Overview, audit_file: Path) -> str:
    form, learnt = _FORMS.get(data.task, "its channel or column names"), "histograms of features"
    if data.task in _FORMS:
        learnt = "sums of features, model updates"
    sums = f"label counts{f', {learnt}' * policy.train} and test scores"
    points = [
        f"In the clear: its name, policy and label names; {form}; and how many {data.noun}s and "
        "people it has, in all and in each fold.",
        f"Masked: {sums}. The coordinator can read only their totals over at least "
        f"{policy.min_sites} sites and {policy.min_people} people; or, if it has this site only "
        "evaluate, this site's own label counts and test scores.",
    ]
    if policy.inspected:
        points.append(
            "UNMASKED, if the coordinator asks, as policy.inspected allows: the same values from "
            "this site alone, which may cover a single person."
        )
    if policy.epsilon != "none":
        points.append(f"Sums only with noise: nobody spends more than epsilon {policy.epsilon:g}.")
    annotations = {"objects": "boxes, ", "masks": "masks, "}.get(data.task, "")
    points.append(f"Never: {data.noun}s, {annotations}file names, subject ids or error messages.")
    wrapper = textwrap.TextWrapper(_WIDTH, initial_indent="  - ", subsequent_indent="    ")
    lines = ["What will leave this site:", *map(wrapper.fill, points)]
    return "\n".join([*lines, f"Each reply is logged in {audit_file}"])
