"""`fedflock federation`: make a federation, admit and revoke sites, and say how it stands."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from fedflock.errors import FedflockError, unknown_name
from fedflock.federation.parties import keys
from fedflock.federation.parties.address import Address
from fedflock.federation.parties.folders import (
    ROSTER_FILE,
    SITE_FILE,
    CoordinatorFolder,
    Invitation,
    SiteFolder,
    read_record,
)
from fedflock.federation.privacy.ledger import Ledger
from fedflock.federation.privacy.noise import epsilon_of
from fedflock.federation.remote.letters import NAME_PATTERN
from fedflock.federation.remote.settings import MAX_MEMBERS
from fedflock.files import Place

_COORDINATOR = "coordinator"


def init(folder: Place, *, address: str, sites: str | Iterable[str] = ()) -> None:
    """Make `folder/coordinator`, and a folder with a key for each of `sites`.

    Args:
        folder: A new or empty folder.
        address: HOST:PORT, as the sites will reach the coordinator.
        sites: Names, as a list or separated by commas.
    """
    root, where = Path(folder), Address.parse(address)
    listed = sites.split(",") if isinstance(sites, str) and sites else sites
    names = [site_name(name) for name in listed]
    if where.host in ("0.0.0.0", "::"):
        raise FedflockError(
            f"Sites cannot connect to {where.host}: give the address that they will use, "
            "and pass this one to serve --listen."
        )
    if len(set(names)) < len(names):
        raise FedflockError("Two sites have the same name: give each its own.")
    _require_room(len(names))
    _require_unused(root)
    coordinator = CoordinatorFolder(root / _COORDINATOR)
    invitation = coordinator.create(where)
    with coordinator.editing() as roster:
        for name in names:
            (site := SiteFolder(root / name)).create(name, invitation)
            roster.sites[name] = site.public_key_file.read_text()


def make_key(invitation: Place, folder: Place, *, name: str | None = None) -> str:
    """Make a site's folder at the site, from the coordinator's `invitation.toml`.

    Returns the fingerprint of its `site.pub`, which the coordinator then admits.
    """
    site = SiteFolder(Path(folder))
    invited, name = read_record(Path(invitation), Invitation), site_name(name or site.path.name)
    _require_unused(site.path)
    site.create(name, invited)
    return keys.fingerprint(site.public_key_file.read_bytes())


def admit(folder: Place, name: str, key: Place) -> str:
    """Let the holder of this public key join as `name`. Returns the key's fingerprint."""
    name, pem = site_name(name), keys.read_public_key(Path(key)).decode()
    with _coordinator(folder).editing() as roster:
        if any(pem in old for old in roster.revoked.values()):
            raise FedflockError("That key was revoked: have the site make a new one.")
        for other, theirs in roster.sites.items():
            if (other == name) != (theirs == pem):
                has = "another" if other == name else "that"
                raise FedflockError(f"Site {other} is admitted with {has} key: revoke it first.")
        roster.sites[name] = pem
        _require_room(len(roster.sites))
    return keys.fingerprint(pem.encode())


def revoke(folder: Place, name: str) -> None:
    """Shut a site's key out for good. A running coordinator does so from its next call."""
    name = site_name(name)
    with _coordinator(folder).editing() as roster:
        if not roster.sites:
            raise FedflockError("No site is admitted, so there is none to revoke.")
        if name not in roster.sites:
            raise unknown_name("admitted site", name, roster.sites)
        roster.revoked.setdefault(name, []).append(roster.sites.pop(name))


def status(folder: Place) -> str:
    """For a coordinator's folder, its sites; for a site's, its policy and what it has sent."""
    if (Path(folder) / SITE_FILE).is_file():
        return "\n".join(_site_status(SiteFolder(Path(folder))))
    coordinator = _coordinator(folder)
    roster, is_serving = coordinator.roster(), coordinator.is_held
    connected = []
    if is_serving and coordinator.connected_file.is_file():
        connected = json.loads(coordinator.connected_file.read_bytes())
    rows = [(n, "connected" if n in connected else "admitted", k) for n, k in roster.sites.items()]
    rows += [(name, "revoked", key) for name, old in roster.revoked.items() for key in old]
    width = max((len(name) for name, _, _ in rows), default=0)
    return "\n".join(
        [
            f"Coordinator at {roster.address}: {'serving' if is_serving else 'not serving'}.",
            f"Certificate authority: {keys.fingerprint(roster.authority.encode())}",
            *(f"{n:{width}}  {state:9}  {keys.fingerprint(k.encode())}" for n, state, k in rows),
        ]
    )


def site_name(text: str) -> str:
    name = text.strip().lower()
    if not re.fullmatch(NAME_PATTERN, name) or name == _COORDINATOR:
        raise FedflockError(
            f"A site cannot be called {text!r}: use up to 40 letters, digits, - and _, "
            f"other than {_COORDINATOR!r}."
        )
    return name


def _site_status(site: SiteFolder) -> Iterable[str]:
    card = site.card()
    yield f"Site {card.name}: {'running' if site.is_held else 'not running'}."
    if card.address:
        yield f"Coordinator: {card.address}"
        yield f"Certificate authority: {keys.fingerprint(site.authority_file.read_bytes())}"
        yield f"Key: {keys.fingerprint(site.public_key_file.read_bytes())}"
    if site.mask_key_file.exists():
        yield f"Mask key: {site.mask_key().public_key().public_bytes_raw().hex()}"
    yield "Policy: " + ", ".join(f"{key} = {json.dumps(value)}" for key, value in card.policy)
    if site.audit_file.exists():
        sent: Counter[str] = Counter()
        with site.audit_file.open() as lines:
            for line in lines:
                if line.endswith("}\n"):  # A crash can cut the last line short.
                    sent[json.loads(line[line.rindex('{"time"') :])["type"]] += 1
        yield f"Sent: {sent['masked']:,} masked and {sent['plain']:,} unmasked replies."
    if site.ledger_file.exists():
        with closing(Ledger(site.ledger_file)) as ledger:
            if cost := ledger.highest_cost():
                epsilon = epsilon_of(cost, card.policy.delta)
                yield f"Spent in runs with noise: epsilon {epsilon:.2f} for any one person."


def _coordinator(folder: Place) -> CoordinatorFolder:
    """Takes the folder that `init` made as well."""
    path = Path(folder)
    is_parent = (path / _COORDINATOR / ROSTER_FILE).is_file()
    return CoordinatorFolder(path / _COORDINATOR if is_parent else path)


def _require_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FedflockError(f"{folder} is not an empty folder: give a new one, as keys go there.")


def _require_room(sites: int) -> None:
    if sites > MAX_MEMBERS:
        raise FedflockError(f"A federation holds at most {MAX_MEMBERS} sites: admit fewer.")
