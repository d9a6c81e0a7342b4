"""What must hold of a masked sum for any values and any sites that drop out."""

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fedflock.federation.privacy.masking import (
    Masker,
    apply_streams,
    decode,
    encode,
    largest_value,
    streams_to_remove,
)
from fedflock.federation.remote.checks import layout_of
from fedflock.federation.remote.letters import Member, Round, Terms
from fedflock.federation.seam import add_up

KEYS = {name: X25519PrivateKey.generate() for name in "abcde"}
ANY_KEY = "0" * 64
STEP = 2.0**-24
quickly = settings(max_examples=15, derandomize=True, database=None, deadline=None)


@st.composite
def federations(draw):
    """Each site's reply, with counts up to the limit of a masked sum."""
    names = draw(st.lists(st.sampled_from(sorted(KEYS)), min_size=3, unique=True))
    shape = draw(st.sampled_from([(), (0,), (3,), (2, 2)]))
    counts = arrays(np.int64, (2,), elements=st.integers(0, int(largest_value(len(names))) - 1))
    values = arrays(np.float64, shape, elements=st.floats(-1e6, 1e6))
    return {name: {"counts": draw(counts), "values": draw(values)} for name in sorted(names)}


class MaskedRound:
    def __init__(self, replies):
        members = {
            name: Member(
                mask_key=KEYS[name].public_key().public_bytes_raw().hex(),
                fingerprint=ANY_KEY,
                evaluates=False,
            )
            for name in replies
        }
        terms = Terms(
            run=ANY_KEY, members=members, masked=True, min_people=1, min_sites=2, quorum=2, setup={}
        )
        self.round = Round(nonce=ANY_KEY, question=ANY_KEY, cells=(0,), sites=list(replies))
        self.layout = layout_of(next(iter(replies.values())))
        self.maskers = {name: Masker(KEYS[name], name, terms, self.round) for name in replies}
        self.sent = {name: encode(reply) for name, reply in replies.items()}
        self.boxes = {name: self.maskers[name].mask(self.sent[name]) for name in replies}

    def total(self, survivors, silent=()):
        """The `silent` survivors replied, but reveal no seeds."""
        seeds = {
            name: self.maskers[name].reveal(survivors, {s: self.boxes[s][name] for s in survivors})
            for name in survivors
            if name not in silent
        }
        words = np.sum([self.sent[name] for name in survivors], axis=0)
        apply_streams(words, streams_to_remove(self.round, survivors, seeds))
        return decode(words, self.layout)


def assert_is_the_sum(total, replies):
    expected = add_up(replies)
    assert total["counts"].tolist() == expected["counts"].tolist()
    assert total["values"] == pytest.approx(expected["values"], rel=0, abs=len(replies) * STEP)


@quickly
@given(federations(), st.data())
def test_the_total_is_the_sum_of_whoever_replied_in_time(replies, data):
    survivors = sorted(data.draw(st.sets(st.sampled_from(list(replies)), min_size=2)))
    assert_is_the_sum(MaskedRound(replies).total(survivors), [replies[s] for s in survivors])


@quickly
@given(federations(), st.data())
def test_any_one_site_may_fall_silent_after_replying(replies, data):
    silent = [data.draw(st.sampled_from(list(replies)))]
    assert_is_the_sum(MaskedRound(replies).total(list(replies), silent), list(replies.values()))


@quickly
@given(federations())
def test_no_value_is_sent_as_it_is_or_twice_under_one_mask(replies):
    first, second = MaskedRound(replies), MaskedRound(replies)
    for name, reply in replies.items():
        assert np.all(first.sent[name] != encode(reply))
        assert np.all(first.sent[name] != second.sent[name])


@quickly
@given(federations(), st.data())
def test_any_flipped_bit_is_noticed(replies, data):
    masked = MaskedRound(replies)
    words = masked.sent[data.draw(st.sampled_from(list(replies)))]
    words[data.draw(st.integers(0, len(words) - 1))] ^= np.uint64(
        1 << data.draw(st.integers(0, 63))
    )
    with pytest.raises(ValueError, match="checksum"):
        masked.total(list(replies))
