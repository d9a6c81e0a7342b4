"""What `join` tells a site's operator before it connects."""

from pathlib import Path

from fedflock.federation.privacy.policy import Policy


def disclosure(policy: Policy, audit_file: Path) -> str:
    sums = "label counts and test scores"
    if policy.train:
        sums = "label counts, sums of features, model updates and test scores"
    lines = [
        "What will leave this site:",
        "  In the clear: its name, policy and label names; whether its images are grey and their",
        "    typical size; and how many images and people it has, in all and in each fold.",
        f"  Masked: {sums}. The coordinator can read",
        f"    only their totals over at least {policy.min_sites} sites and {policy.min_people} "
        "people; if it has this site only",
        "    evaluate, then this site's own test scores.",
    ]
    if policy.inspected:
        lines += [
            "  UNMASKED, if the coordinator asks, as policy.inspected allows: the same values from",
            "    this site alone, which may cover a single person.",
        ]
    if policy.epsilon != "none":
        lines.append(f"  All with noise: no person spends more than epsilon {policy.epsilon:g}.")
    lines += [
        "  Never: images, file names, subject ids or error messages.",
        f"Each reply is logged in {audit_file}",
    ]
    return "\n".join(lines)
