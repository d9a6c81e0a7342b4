"""Masked sums: the double masking of Bonawitz et al. (2017), with long-lived pair keys.

A site adds to its values one key stream of its own, and one for each other site, which that site
subtracts. Once the coordinator has said who replied in time, those survivors give up their own
seeds, and the seeds that they share with the rest. A reply that comes late keeps its own stream,
so it stays hidden. Shamir shares of each own seed cover a site that dies between the two steps.
"""

import hashlib
import math
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from Crypto.Protocol.SecretSharing import Shamir
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

from fedflock.arrays import Arrays
from fedflock.federation.remote.checks import layout_of, size_of_layout
from fedflock.federation.remote.letters import Layout, Refusal, Round, Seeds, Terms

Words = NDArray[np.uint64]
Stream = tuple[bytes, bool]
"""A seed, and whether its key stream is added rather than subtracted."""

WORD = np.dtype("<u8")
SEED_BYTES = 16
_SCALE = 2.0**24
_BLOCK = 2**15
"""Words handled at a time: few enough to stay in the processor's cache."""


def largest_value(sites: int) -> float:
    """What each site must stay below for the total not to wrap around."""
    return 2.0**63 / _SCALE / (sites + 1)


def encode(arrays: Arrays) -> Words:
    """Fixed point, and last a checksum, which adds up over sites like the rest."""
    layout = layout_of(arrays)
    words = np.empty(size_of_layout(layout) + 1, WORD)
    for name, span in _spans(layout):
        values, target = arrays[name].ravel(), words[span].view("<i8")
        for start in range(0, len(values), _BLOCK):
            block = slice(start, start + _BLOCK)
            target[block] = np.rint(values[block] * _SCALE)
    words[-1] = words[:-1].sum()
    return words


def decode(words: Words, layout: Layout) -> Arrays:
    """Raises ValueError if any mask failed to cancel."""
    if words[:-1].sum() != words[-1]:
        raise ValueError("The checksum is wrong.")
    arrays = {}
    for (name, kind, shape), (_, span) in zip(layout, _spans(layout), strict=True):
        arrays[name] = values = np.empty(shape, kind)
        signed = words[span].view("<i8").reshape(shape)
        np.multiply(signed, 1 / _SCALE, out=values, casting="unsafe")
    return arrays


def apply_streams(words: Words, streams: Iterable[Stream]) -> None:
    ciphers = [
        (Cipher(algorithms.AES(seed), modes.CTR(bytes(16))).encryptor(), adds)
        for seed, adds in streams
    ]
    zeros, buffer = memoryview(bytes(8 * _BLOCK)), bytearray(8 * _BLOCK + 16)
    for start in range(0, len(words), _BLOCK):
        block = words[start : start + _BLOCK]
        stream = np.frombuffer(buffer, WORD, len(block))
        for cipher, adds in ciphers:
            cipher.update_into(zeros[: block.nbytes], buffer)
            (np.add if adds else np.subtract)(block, stream, out=block)


class Masker:
    """One site's side of one round."""

    def __init__(self, key: X25519PrivateKey, name: str, terms: Terms, round: Round) -> None:
        self._name, self._sites = name, round.sites
        # Sites that were told different terms get masks that do not cancel.
        context = hashlib.sha256((terms.model_dump_json() + round.model_dump_json()).encode())
        self._pair_seeds: dict[str, bytes] = {}
        self._seals: dict[str, AESGCM] = {}
        for site in round.sites:
            theirs = X25519PublicKey.from_public_bytes(bytes.fromhex(terms.members[site].mask_key))
            kdf = HKDF(hashes.SHA256(), 2 * SEED_BYTES, context.digest(), b"fedflock masks")
            secret = kdf.derive(key.exchange(theirs))
            self._pair_seeds[site] = secret[:SEED_BYTES]
            self._seals[site] = AESGCM(secret[SEED_BYTES:])

    def mask(self, words: Words) -> dict[str, str]:
        """Mask in place. Returns sealed boxes: this site's holds its seed, the others' a share."""
        seed, sites = secrets.token_bytes(SEED_BYTES), self._sites
        pairs = [(self._pair_seeds[s], self._name < s) for s in sites if s != self._name]
        apply_streams(words, [(seed, True), *pairs])
        shares = Shamir.split(_threshold(sites), len(sites), seed, ssss=False)
        contents = {site: share for site, (_, share) in zip(sites, shares, strict=True)}
        return {
            site: self._seals[site].encrypt(self._nonce(self._name), content, None).hex()
            for site, content in (contents | {self._name: seed}).items()
        }

    def reveal(self, survivors: Sequence[str], boxes: Mapping[str, str]) -> Seeds:
        try:
            opened = {
                site: self._seals[site].decrypt(self._nonce(site), bytes.fromhex(boxes[site]), None)
                for site in survivors
                if site in boxes
            }
            own = opened.pop(self._name)
        except (InvalidTag, KeyError):
            raise Refusal("request", "The sealed seeds are not those of this round.") from None
        return Seeds(
            own=own.hex(),
            shares={site: share.hex() for site, share in opened.items()},
            pairs={s: self._pair_seeds[s].hex() for s in self._sites if s not in survivors},
        )

    def _nonce(self, sender: str) -> bytes:
        """A pair's key serves one round, with one box each way."""
        return self._sites.index(sender).to_bytes(12)


def streams_to_remove(
    round: Round, survivors: Sequence[str], seeds: Mapping[str, Seeds]
) -> list[Stream] | None:
    """What undoes the masks on the survivors' sum, or None if too few seeds came."""
    dropped = [site for site in round.sites if site not in survivors]
    streams = []
    for site in survivors:
        if site in seeds:
            streams.append((bytes.fromhex(seeds[site].own), False))
            pairs = seeds[site].pairs
            streams += [(bytes.fromhex(pairs.get(other, "")), site > other) for other in dropped]
            continue
        shares = [
            (round.sites.index(holder) + 1, share)
            for holder, given in seeds.items()
            if len(share := bytes.fromhex(given.shares.get(site, ""))) == SEED_BYTES
        ]
        needed = _threshold(round.sites)
        if dropped or len(shares) < needed:
            return None
        streams.append((Shamir.combine(shares[:needed], ssss=False), False))
    return streams if all(len(seed) == SEED_BYTES for seed, _ in streams) else None


def _threshold(sites: Sequence[str]) -> int:
    """Most of the other sites."""
    return (len(sites) - 1) // 2 + 1


def _spans(layout: Layout) -> Iterator[tuple[str, slice]]:
    start = 0
    for name, _, shape in layout:
        yield name, slice(start, start := start + math.prod(shape))
