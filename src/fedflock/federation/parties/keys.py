"""Keys and certificates, from the `cryptography` library."""

import hashlib
import ipaddress
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple, TypeVar

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

from fedflock.errors import FedflockError

K = TypeVar("K")

_VALID_DAYS = 3650


class Certificates(NamedTuple):
    """All in PEM."""

    authority: bytes
    server: bytes
    server_key: bytes


def new_signing_key() -> ec.EllipticCurvePrivateKey:
    # Flower signs every call, and P-256 is many times quicker than its usual P-384.
    return ec.generate_private_key(ec.SECP256R1())


def private_pem(key: PrivateKeyTypes) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def public_pem(key: ec.EllipticCurvePublicKey) -> bytes:
    return key.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )


def fingerprint(pem: bytes) -> str:
    """Short enough to read out over the telephone."""
    digest = hashlib.sha256(pem).hexdigest()
    return "-".join(digest[start : start + 4] for start in range(0, 32, 4))


def read_public_key(path: Path) -> bytes:
    """A site's key, in the one spelling by which Flower will know it."""
    try:
        key = serialization.load_pem_public_key(path.read_bytes())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePublicKey) or key.key_size < 256:
        raise FedflockError(
            f"{path} is not a site's public key: give the site.pub of `fedflock federation key`."
        )
    return public_pem(key)


def read_private_key(path: Path, kind: type[K]) -> K:
    if os.name == "posix" and path.stat().st_mode & 0o077:
        raise FedflockError(f"Other users can read the key {path}: run chmod 600 on it.")
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, kind):
        raise FedflockError(f"The key {path} is damaged: restore it from a copy.")
    return key


def issue_certificates(host: str) -> Certificates:
    """An authority that signs one certificate. Its own key is dropped, so it cannot be stolen."""
    from cryptography import x509

    authority_key, server_key, now = new_signing_key(), new_signing_key(), datetime.now(UTC)

    def name(text: str) -> x509.Name:
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

    def sign(subject: str, key: ec.EllipticCurvePublicKey, *extras: x509.ExtensionType) -> bytes:
        issuer = authority_key.public_key()
        builder = (
            x509.CertificateBuilder(name("fedflock authority"), name(subject), key)
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(days=_VALID_DAYS))
            .add_extension(x509.BasicConstraints(key == issuer, None), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer), False)
        )
        for extra in extras:
            builder = builder.add_extension(extra, critical=isinstance(extra, x509.KeyUsage))
        return builder.sign(authority_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    try:
        address: x509.GeneralName = x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        address = x509.DNSName(host)
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    return Certificates(
        sign("fedflock authority", authority_key.public_key(), signs_certificates),
        sign(
            "fedflock coordinator",
            server_key.public_key(),
            x509.SubjectAlternativeName([address]),
            x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.SERVER_AUTH]),
        ),
        private_pem(server_key),
    )
