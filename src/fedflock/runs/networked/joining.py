"""From `join`'s options to a site that is ready to answer."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from threadpoolctl import threadpool_limits

from fedflock.errors import FedflockError, unknown_name
from fedflock.federation.parties.address import Address
from fedflock.federation.parties.folders import SiteFolder
from fedflock.federation.privacy.policy import Policy
from fedflock.federation.remote.responder import Responder
from fedflock.progress import Progress
from fedflock.runs.inspection import inspection_of
from fedflock.runs.networked.disclosure import disclosure
from fedflock.runs.networked.site import SiteSamples
from fedflock.settings import Overrides, resolve
from fedflock.settings.sources import flatten, given_values


@contextmanager
def open_site(
    folder: SiteFolder,
    data: Path,
    overrides: Overrides,
    options: Mapping[str, Any],
    out: Path | None,
    progress: Progress,
    *,
    announce: bool = True,
) -> Iterator[Responder]:
    """Read the data; and if asked to `announce`, say what it is and what will leave."""
    card, (terms, others) = folder.card(), _split_off_policy(overrides)
    policy, settings = _with_terms(card.policy, terms), resolve(None, others, options)
    for key in given_values(settings):
        if not key.startswith(("data.", "device", "learner")) or key.endswith("_share"):
            raise FedflockError(f"{key} is the coordinator's to choose: give it to serve.")
    is_beside = bool(card.address) and Address.parse(card.address).is_loopback
    samples = SiteSamples(data, settings, policy, out, progress, is_beside_coordinator=is_beside)
    if announce:
        inspection = inspection_of(samples.holdings)
        for line in inspection.lines():
            progress.say(line)
        progress.skipped(inspection.skipped)
        progress.say(disclosure(policy, samples.holdings.overview, folder.audit_file))
    with Responder(folder, policy, samples, progress) as responder, threadpool_limits(1, "blas"):
        yield responder


def _split_off_policy(overrides: Overrides) -> tuple[dict[str, Any], Overrides]:
    if isinstance(overrides, Mapping):
        values = dict(flatten(overrides))
        terms = {key: values.pop(key) for key in list(values) if key.startswith("policy.")}
        return terms, values
    texts = [overrides] if isinstance(overrides, str) else list(overrides)
    pairs = [text.partition("=") for text in texts if text.startswith("policy.")]
    others = [text for text in texts if not text.startswith("policy.")]
    return {key.strip(): value.strip() for key, _, value in pairs}, others


def _with_terms(policy: Policy, terms: Mapping[str, Any]) -> Policy:
    values = policy.model_dump()
    for key, value in terms.items():
        if (name := key.removeprefix("policy.")) not in values:
            raise unknown_name("setting", key, [f"policy.{known}" for known in values])
        is_list = isinstance(values[name], list) and isinstance(value, str)
        values[name] = re.findall(r"[\w.*?-]+", value) if is_list else value
    try:
        return Policy.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        demand = problem["msg"].removeprefix("Input should be ").partition(", unable")[0]
        raise FedflockError(
            f"policy.{problem['loc'][0]} cannot be {problem['input']!r}: use {demand}."
        ) from None
