"""Any naming, described by a template such as `{site}/{label}/{subject}_*.jpg`."""

import re
import unicodedata

from fedflock.data.catalogue import Catalogue, Sample, Skipped
from fedflock.data.listing import Listing
from fedflock.data.names import fold, part_named
from fedflock.errors import FedflockError, unknown_name

_FIELDS = ("label", "subject", "site", "split")
_TOKEN = re.compile(r"(\{[^{}]*\}|\*\*/|\*+)")


def compile_template(template: str, *, labelled: bool = True) -> re.Pattern[str]:
    """Translate a template into a pattern for paths relative to the data folder."""
    text = unicodedata.normalize("NFC", template.strip()).replace("\\", "/").removeprefix("./")
    if text.startswith(("/", "../")):
        raise _bad(template, "leaves the data folder: write it relative to that folder")
    if text.endswith("/"):
        text += "*"
    if re.search(r"[}*]\{|\}\*", text):
        raise _bad(template, "does not show where a field ends: put a separator such as _ by it")
    pattern, seen = "", set()
    for index, token in enumerate(_TOKEN.split(text)):
        if index % 2 == 0:
            if "{" in token or "}" in token:
                raise _bad(template, "has an unmatched brace: write fields as in {label}")
            pattern += re.escape(token)
        elif token.startswith("*"):
            pattern += "(?:[^/]+/)*" if token == "**/" else "[^/]*"
        else:
            name = fold(token[1:-1])
            if name not in _FIELDS:
                raise unknown_name("layout field", name, _FIELDS)
            pattern += f"(?P={name})" if name in seen else f"(?P<{name}>[^/]+?)"
            seen.add(name)
    if labelled and "label" not in seen:
        raise _bad(template, "has no {label}: add it where the paths give the label")
    # The extension may be left off, and is then no part of the last field.
    return re.compile(pattern + r"(?:\.[^./]+)?", re.IGNORECASE)


def gives_labels(template: str) -> bool:
    return "label" in compile_template(template, labelled=False).groupindex


def read_template(listing: Listing, template: str, *, labelled: bool = True) -> Catalogue:
    pattern = compile_template(template, labelled=labelled)
    samples: list[Sample] = []
    skipped: list[Skipped] = []
    for image in listing.images:
        match = pattern.fullmatch(unicodedata.normalize("NFC", image.relative))
        if not match:
            skipped.append(Skipped(image.relative, "does not match the layout"))
            continue
        fields = {name: fold(value) for name, value in match.groupdict().items()}
        part = part_named(fields.get("split", ""))
        if "split" in fields and not part:
            reason = f"its split {fields['split']!r} is not train, val or test"
            skipped.append(Skipped(image.relative, reason))
            continue
        subject, site = fields.get("subject") or None, fields.get("site") or None
        samples.append(Sample(image.path, fields.get("label", ""), subject, site, part))
    if not samples:
        name, reason = skipped[0]
        raise _bad(template, f"fits no image ({name}: {reason}): write it to fit such paths")
    notes = [f"The layout leaves out {len(skipped):,} of {len(listing.images):,} images."]
    return Catalogue(listing.root, f"layout {template}", samples, skipped, notes if skipped else [])


def _bad(template: str, problem: str) -> FedflockError:
    return FedflockError(f'The layout "{template}" {problem}.')
