import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedflock.data.recordings import Channel
from fedflock.features.conditioning import Conditioner, condition
from fedflock.features.windows import MEMORY, Windowing

CHANNELS = ("eda", "hr", "ibi")
RICH = Windowing(channels=CHANNELS, window=30)
quick = settings(max_examples=25, derandomize=True, deadline=None, database=None)


def recording(seed, seconds=200):
    """Uneven rates, a late start and a dropout."""
    rng = np.random.default_rng(seed)
    fast, slow = np.sort(rng.uniform(0, seconds, 8 * seconds)), np.arange(10.0, seconds)
    fast, beats = fast[(fast < 60) | (fast > 90)], rng.uniform(0.6, 0.9, seconds)
    return {
        "eda": Channel(fast, rng.uniform(1, 2, len(fast))),
        "hr": Channel(slow, rng.uniform(60, 90, len(slow))),
        "ibi": Channel(beats.cumsum(), beats),
    }


def between(whole, start, end):
    kept = {name: (times > start) & (times <= end) for name, (times, _) in whole.items()}
    return {name: Channel(*(part[kept[name]] for part in whole[name])) for name in whole}


@quick
@given(st.integers(0, 99), st.integers(1, 190))
def test_no_feature_sees_the_future(seed, now):
    whole, ends = recording(seed), np.array([now])
    past = Conditioner(CHANNELS)(between(whole, -1, now), now)
    np.testing.assert_array_equal(RICH(past, ends), RICH(condition(whole), ends))


@quick
@given(st.integers(0, 99), st.sets(st.integers(0, 199), max_size=12))
def test_a_stream_in_any_pieces_equals_the_whole(seed, cuts):
    whole, live, cuts = recording(seed), Conditioner(CHANNELS), [-1, *sorted(cuts), 200]
    pieces = [live(between(whole, a, b), b) for a, b in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
    for name, values in condition(whole).items():
        np.testing.assert_allclose(np.concatenate([piece[name] for piece in pieces]), values)


def test_no_feature_knows_how_long_the_recording_has_run():
    series = condition(recording(0, MEMORY + 50))
    later = {name: np.concatenate([np.full(5000, 1.5), values]) for name, values in series.items()}
    ends = np.array([MEMORY + 20])
    np.testing.assert_array_equal(RICH(later, ends + 5000), RICH(series, ends))


def test_a_steady_signal_stays_steady_and_a_dropout_is_a_gap():
    times = np.arange(0, 60, 0.25)
    values = np.where((times < 1) | ((times > 20) & (times < 40)), 382.18, 33)
    smooth = condition({"temp": Channel(times, values)})["temp"]
    assert np.flatnonzero(np.isnan(smooth)).tolist() == [0, *range(31, 40)]
    assert set(smooth[~np.isnan(smooth)]) == {33}


@pytest.mark.parametrize(("hertz", "gain"), [(0.01, 1), (1.1, 0)])
def test_slow_waves_pass_and_fast_ones_do_not(hertz, gain):
    times = np.arange(0, 300, 0.25)
    smooth = condition({"x": Channel(times, np.sin(2 * np.pi * hertz * times))})["x"]
    assert np.abs(smooth[50:290]).max() == pytest.approx(gain, abs=0.02)


def test_beats_either_side_of_a_gap_are_not_compared():
    beats = Channel(np.array([1, 1.8, 2.7, 9]), np.array([0.7, 0.8, 0.9, 2]))
    change = condition({"ibi": beats})["ibi_change"]
    np.testing.assert_allclose(change[~np.isnan(change)], [0.1] * 3)


def test_the_papers_three_features():
    series = {"eda": [9, 1, 4, 2, 2, 3], "hr": [0, 60, 62, 61, 65, 64], "temp": [0, 5, 3, 4, 6, 5]}
    paper = Windowing(channels=tuple(series), window=5, features="paper")
    assert paper({k: np.array(v) for k, v in series.items()}, np.array([5])).tolist() == [[4, 2, 3]]
