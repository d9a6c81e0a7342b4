"""The coordinator's folder and a site's. Both are owner-only, and say which format they have."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeVar

import tomli_w
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from filelock import FileLock, Timeout
from pydantic import Field, ValidationError

from fedflock.errors import FedflockError
from fedflock.federation.parties import keys
from fedflock.federation.parties.address import Address
from fedflock.federation.privacy.policy import Policy
from fedflock.federation.remote.letters import Name
from fedflock.files import write_atomically
from fedflock.records import Record

FORMAT = 1
ROSTER_FILE = "federation.toml"
SITE_FILE = "site.toml"
INVITATION_FILE = "invitation.toml"

R = TypeVar("R", bound=Record)


class Invitation(Record):
    """All that a site needs to find the coordinator and know it. None of it is secret."""

    format: Literal[1] = 1
    address: str
    authority: str


class Roster(Invitation):
    sites: dict[Name, str] = Field(default_factory=dict)
    """Public keys."""
    revoked: dict[Name, list[str]] = Field(default_factory=dict)


class SiteCard(Record):
    format: Literal[1] = 1
    name: Name
    address: str = ""
    """Empty for a site that a Flower SuperNode connects."""
    policy: Policy = Field(default_factory=Policy)


class _PartyFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def held(self) -> Iterator[None]:
        try:
            lock = FileLock(self.path / "lock", timeout=0, mode=0o600).acquire()
        except Timeout:
            raise FedflockError(f"Another process is using {self.path}: stop it first.") from None
        with lock:
            yield

    @property
    def is_held(self) -> bool:
        try:
            with self.held():
                return False
        except FedflockError:
            return True


class CoordinatorFolder(_PartyFolder):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.roster_file = path / ROSTER_FILE
        self.certificate_file = path / "server.crt"
        self.key_file = path / "server.key"
        self.connected_file = path / "connected.json"

    def roster(self) -> Roster:
        if not self.roster_file.is_file():
            raise FedflockError(
                f"{self.path} is not a coordinator's folder: give DIR/coordinator, "
                "as `fedflock federation init DIR` makes it."
            )
        return read_record(self.roster_file, Roster)

    @contextmanager
    def editing(self) -> Iterator[Roster]:
        """The roster, whose tables may be changed. A running coordinator notices."""
        self.roster()
        with FileLock(self.path / "roster.lock", mode=0o600):
            yield (roster := self.roster())
            write_record(self.roster_file, roster)

    def create(self, address: Address) -> Invitation:
        certificates = keys.issue_certificates(address.host)
        invitation = Invitation(address=str(address), authority=certificates.authority.decode())
        self.path.mkdir(mode=0o700, parents=True)
        write_atomically(self.key_file, certificates.server_key)
        write_atomically(self.certificate_file, certificates.server)
        write_record(self.path / INVITATION_FILE, invitation)
        write_record(self.roster_file, Roster(**dict(invitation)))
        return invitation


class SiteFolder(_PartyFolder):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.card_file = path / SITE_FILE
        self.authority_file = path / "authority.crt"
        self.key_file = path / "site.key"
        self.public_key_file = path / "site.pub"
        self.mask_key_file = path / "mask.key"
        self.ledger_file = path / "ledger.sqlite"
        self.audit_file = path / "audit.jsonl"

    def card(self) -> SiteCard:
        if not self.card_file.is_file():
            raise FedflockError(
                f"{self.path} is not a site's folder: give one that `fedflock federation init` "
                "or `fedflock federation key` made."
            )
        return read_record(self.card_file, SiteCard)

    @property
    def name(self) -> str:
        return self.card().name

    def signing_key(self) -> EllipticCurvePrivateKey:
        return keys.read_private_key(self.key_file, EllipticCurvePrivateKey)  # type: ignore[type-abstract]

    def mask_key(self) -> X25519PrivateKey:
        """Made at the site on first use, so that whoever made the folder never had it."""
        if not self.mask_key_file.exists():
            self.path.chmod(0o700)
            write_atomically(self.mask_key_file, keys.private_pem(X25519PrivateKey.generate()))
        return keys.read_private_key(self.mask_key_file, X25519PrivateKey)  # type: ignore[type-abstract]

    def create(self, name: str, invitation: Invitation | None) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.chmod(0o700)
        if invitation:
            key = keys.new_signing_key()
            write_atomically(self.key_file, keys.private_pem(key))
            write_atomically(self.public_key_file, keys.public_pem(key.public_key()))
            write_atomically(self.authority_file, invitation.authority.encode())
        address = invitation.address if invitation else ""
        write_record(self.card_file, SiteCard(name=name, address=address))


def read_record(path: Path, kind: type[R]) -> R:
    try:
        stored = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise FedflockError(f"{path} is not valid TOML ({error}): mend it.") from None
    if isinstance(format := stored.get("format"), int) and format > FORMAT:
        raise FedflockError(f"{path} comes from a newer fedflock: upgrade to use it.")
    try:
        return kind.model_validate(stored)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"][:2]))
        raise FedflockError(f"{place} in {path} is wrong ({problem['msg']}): mend it.") from None


def write_record(path: Path, record: Record) -> None:
    write_atomically(path, tomli_w.dumps(record.model_dump(), multiline_strings=True).encode())
