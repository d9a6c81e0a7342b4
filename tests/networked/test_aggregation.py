"""Masks, reply checks, quorums and noise, site by site."""

import itertools
from contextlib import ExitStack

import numpy as np
import pytest
from networked.toy import SIZE, Step, ToyFederation, step

from fedflock import FedflockError
from fedflock.federation.privacy import masking, noise
from fedflock.federation.privacy.policy import Policy
from fedflock.federation.remote import letters, responder
from fedflock.federation.remote.carrier import Budget
from fedflock.federation.remote.checks import cap_weight, fault_in
from fedflock.federation.remote.letters import REASONS, REPLIES, Noise
from fedflock.federation.remote.parcels import Parcel, pack_arrays, wrap
from fedflock.federation.rounds import run_round
from fedflock.federation.strategies import ServerSettings
from fedflock.runs.networked.agreement import check_mode
from fedflock.settings import resolve

both_modes = pytest.mark.parametrize("masked", [True, False], ids=["masked", "inspected"])


@pytest.fixture
def toy(tmp_path):
    numbers = itertools.count()
    with ExitStack() as stack:
        yield lambda **how: stack.enter_context(ToyFederation(tmp_path / str(next(numbers)), **how))


def named(carrier):
    return {(absence.site, absence.reason) for absence in carrier.account().absences}


def loses(kind, *sites):
    return lambda site, letter, _: "late" if site in sites and letter.type == kind else None


def replay(federation, site, letter, body=b""):
    return REPLIES.validate_json(federation.responders[site].respond(wrap(letter, body)).header)


@both_modes
@pytest.mark.parametrize("count", [2, 3, 7])
def test_a_total_is_the_sum(toy, masked, count):
    federation = toy(samples=[10] * count, masked=masked)
    total = federation.carrier().total(step())
    np.testing.assert_allclose(total["update"], federation.expected(*federation.sites), atol=1e-4)
    assert (total["update"].dtype, total["samples"].dtype) == (np.float32, np.int64)
    assert total["samples"] == 10 * count


def test_fixed_point_keeps_counts_exact_and_floats_to_its_step():
    arrays = {"n": np.array([0, 10**9 + 1]), "x": np.array([[-1e10, 1e-3]]), "e": np.zeros((2, 0))}
    layout = (("e", "float64", (2, 0)), ("n", "int64", (2,)), ("x", "float64", (1, 2)))
    decoded = masking.decode(masking.encode(arrays), layout)
    assert decoded["n"].tolist() == [0, 10**9 + 1]
    np.testing.assert_allclose(decoded["x"], arrays["x"], rtol=0, atol=2**-25)


def test_a_late_reply_stays_hidden_after_the_others_are_unmasked(toy):
    federation = toy()
    federation.meddle = loses("ask", "s1")
    carrier = federation.carrier()
    np.testing.assert_allclose(
        carrier.total(step())["update"], federation.expected("s0", "s2"), atol=1e-4
    )
    assert named(carrier) == {("s1", "missed the deadline")}

    # Take off every mask whose seed the coordinator was given.
    (late,) = (
        reply for site, letter, reply in federation.heard if (site, letter.type) == ("s1", "ask")
    )
    words = np.frombuffer(late.body, masking.WORD).copy()
    for site, letter, reply in federation.heard:
        if letter.type == "unmask":
            seeds = REPLIES.validate_json(reply.header)
            assert "s1" not in seeds.shares
            masking.apply_streams(words, [(bytes.fromhex(seeds.pairs["s1"]), site < "s1")])
    assert np.mean(np.abs(words.view("<i8") / 2.0**63) < 0.01) < 0.05


@pytest.mark.parametrize("count", [2, 3, 6])
def test_a_site_that_dies_after_replying_still_counts(toy, count):
    federation = toy(samples=[10] * count)
    federation.meddle = loses("unmask", "s0")
    total = federation.carrier().total(step())
    np.testing.assert_allclose(total["update"], federation.expected(*federation.sites), atol=1e-4)


def test_masks_are_fresh_and_a_site_refuses_to_use_them_twice(toy):
    federation = toy()
    request = Step()
    for _ in range(2):  # As a resumed run would.
        federation.carrier().total(request)
    asks = [(letter, reply) for site, letter, reply in federation.heard if site == "s0"]
    (ask, first), (_, second) = (pair for pair in asks if pair[0].type == "ask")
    assert not (np.frombuffer(first.body, "<u8") == np.frombuffer(second.body, "<u8")).any()
    assert replay(federation, "s0", ask, pack_arrays({})).reason == "repeated"


def test_a_resumed_coordinator_repeats_a_total_with_the_same_sites(toy):
    federation = toy()
    federation.away = {"s2"}
    assert federation.carrier().total(step())["samples"] == 30
    federation.away = set()
    resumed = federation.carrier()
    assert resumed.total(step())["samples"] == 30
    assert resumed.total(step(1))["samples"] == 60


def test_sites_refuse_to_have_the_same_values_summed_with_other_sites(toy):
    federation = toy()
    federation.carrier().total(step())
    federation.away = {"s2"}
    with pytest.raises(FedflockError, match=REASONS["repeated"]):
        federation.carrier(state="forgetful").total(step())


@pytest.mark.parametrize("change", [{"focus": 2.0}, {"focus": 0.0}, {"usual_loss": 0.5}])
def test_sites_refuse_to_have_the_same_values_summed_with_other_weights(toy, change):
    federation, request = toy(), step().model_copy(update={"focus": 1.0})
    for _ in range(2):
        federation.carrier().total(request)
    with pytest.raises(FedflockError, match=REASONS["repeated"]):
        federation.carrier().total(request.model_copy(update=change))


@pytest.mark.parametrize(("weight", "fault"), [(10, None), (0, "counts"), (300, "counts")])
def test_a_site_cannot_weigh_itself_at_will(weight, fault):
    reply = {"update": np.ones(2), "samples": np.array(10), "weight": np.array(float(weight))}
    assert fault_in(reply, 10, 1e6) == fault
    assert cap_weight(reply, 5)
    assert (reply["update"].tolist(), reply["weight"]) == ([0.5, 0.5], weight / 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"search.space": {"server.focus": [1, 2]}}, "CAViaR's weightings"),
        ({"search.space": {"server.strategy": ["caviar", "fedavg"]}}, "CAViaR's weightings"),
        ({"privacy.epsilon": 8}, "server.focus=0"),
    ],
)
def test_weighting_by_loss_is_refused_where_it_would_tell_too_much(settings, message):
    caviar = {"server.strategy": "caviar"}
    check_mode(resolve(None, caviar | {"search.space": {"server.memory": [0, 0.5]}}))
    with pytest.raises(FedflockError, match=message):
        check_mode(resolve(None, caviar | settings))


@pytest.mark.parametrize(("lapses", "outcome"), [(2, "prepared"), (3, "refused")])
def test_a_site_that_falls_silent_while_it_prepares_is_asked_again(toy, lapses, outcome):
    federation, silences = toy(), iter(["gone"] * lapses)
    federation.meddle = lambda site, *_: next(silences, None) if site == "s1" else None
    prepare = letters.Prepare(terms=federation.terms)
    replies = federation.post.insist(prepare, federation.sites, letters.Prepared, 0)
    assert [replies[site].type for site in ("s0", "s1")] == ["prepared", outcome]
    asked = [site for site, letter, _ in federation.heard if letter.type == "prepare"]
    assert asked == ["s0", "s1", "s2", "s1", "s1"]


def test_a_site_will_not_unmask_itself_alone(toy):
    federation = toy()
    federation.carrier().total(step())
    letter = next(each for site, each, _ in federation.heard if each.type == "unmask")
    assert (
        replay(federation, "s0", letter.model_copy(update={"survivors": ("s0",)})).reason
        == "too-few"
    )


def test_nothing_is_unmasked_over_too_few_people(toy):
    federation = toy(people=1, min_people=3)
    federation.meddle = loses("ask", "s2")
    with pytest.raises(
        FedflockError, match=r"only 2 of the 3 people .*site s2 missed the deadline"
    ):
        federation.carrier().total(step())
    assert not any(letter.type == "unmask" for _, letter, _ in federation.heard)


@both_modes
def test_a_lost_quorum_stops_the_run_and_names_the_sites(toy, masked):
    federation = toy(masked=masked)
    federation.away = {"s0", "s1"}
    with pytest.raises(
        FedflockError, match=r"1 of the 2 sites .*s0 was away.*s1 was away.*--resume"
    ):
        federation.carrier().total(step())


def test_single_replies_cannot_be_had_while_masked(toy):
    carrier = toy().carrier()
    with pytest.raises(FedflockError, match=r"federation.mode=inspected"):
        carrier.each(step())
    with pytest.raises(FedflockError, match="1 of the 2 sites"):
        carrier.total(step(), [0])


@pytest.mark.parametrize(
    ("policy", "terms"),
    [
        ({}, {"masked": False}),
        ({"min_people": 3}, {}),
        ({"min_sites": 3}, {}),
        ({}, {"min_sites": 1}),
        ({"epsilon": 1}, {}),
        ({"train": False}, {}),
        ({"peers": ["00" * 32]}, {}),
    ],
)
def test_a_site_refuses_terms_below_its_policy(toy, policy, terms):
    federation = toy(policy=Policy(**policy), **terms)
    with pytest.raises(FedflockError, match=REASONS["policy"]):
        federation.carrier().total(step())
    assert not any(reply.body for _, _, reply in federation.heard)


def test_a_site_can_hold_all_runs_to_one_split(toy):
    federation = toy(policy=Policy(one_split=True))
    federation.carrier().total(step())
    federation.terms = federation.terms.model_copy(update={"run": "0" * 64, "setup": {"plan": 1}})
    with pytest.raises(FedflockError, match=REASONS["policy"]):
        federation.carrier().total(step(1))


SPOILED = {
    "nan": ({"update": np.full(SIZE, np.nan, np.float32)}, "not-finite"),
    "huge": ({"update": np.full(SIZE, 1e30, np.float32)}, "not-finite"),
    "shape": ({"update": np.zeros(SIZE + 1, np.float32)}, "shapes"),
    "extra": ({"more": np.zeros(1)}, "shapes"),
    "billion": ({"samples": np.array(10**9)}, "counts"),
    "negative": ({"samples": np.array(-5)}, "counts"),
}


def spoil(federation, change):
    site = federation.sites["s1"]
    site.answer = lambda request: request.answer(site) | change


@both_modes
@pytest.mark.parametrize("fault", SPOILED)
def test_a_spoiled_reply_is_left_out_and_named(toy, masked, fault):
    federation, (change, reason) = toy(masked=masked), SPOILED[fault]
    spoil(federation, change)
    total = (carrier := federation.carrier()).total(step())
    np.testing.assert_allclose(total["update"], federation.expected("s0", "s2"), atol=1e-4)
    assert total["samples"] == 40
    assert named(carrier) == {("s1", REASONS[reason])}


@pytest.mark.parametrize("fault", SPOILED)
def test_an_inspecting_coordinator_needs_no_help_from_the_site(toy, fault, monkeypatch):
    monkeypatch.setattr(responder, "fault_in", lambda *_: None)
    federation, (change, reason) = toy(masked=False), SPOILED[fault]
    spoil(federation, change)
    assert (carrier := federation.carrier()).total(step())["samples"] == 40
    assert named(carrier) == {("s1", REASONS[reason])}


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("fault", ["nan", "huge", "billion", "negative"])
def test_a_masked_total_that_a_site_spoiled_unchecked_is_discarded(toy, fault, monkeypatch):
    monkeypatch.setattr(responder, "fault_in", lambda *_: None)
    federation = toy()
    spoil(
        federation, SPOILED[fault][0] | ({"samples": np.array(-50)} if fault == "negative" else {})
    )
    with pytest.raises(FedflockError, match="the total was discarded"):
        federation.carrier().total(step())


def test_a_flipped_bit_under_the_mask_is_noticed(toy):
    def flip(site, letter, reply):
        if (site, letter.type) == ("s1", "ask"):
            body = bytearray(reply.body)
            body[80] ^= 1
            return Parcel(reply.header, body)
        return None

    federation = toy()
    federation.meddle = flip
    with pytest.raises(FedflockError, match="masks do not cancel"):
        federation.carrier().total(step())


@both_modes
@pytest.mark.parametrize("damage", ["header", "body"])
def test_an_unreadable_reply_is_left_out_and_named(toy, masked, damage):
    federation = toy(masked=masked)
    federation.meddle = lambda site, _, reply: site == "s1" and reply._replace(**{damage: b"{]"})
    assert (carrier := federation.carrier()).total(step())["samples"] == 40
    assert named(carrier) == {("s1", REASONS["garbled"])}


@both_modes
def test_a_trial_that_diverges_everywhere_fails_as_it_would_locally(toy, masked):
    federation = toy(masked=masked)
    for site in federation.sites.values():
        site.update[0] = np.inf
    assert np.isnan(federation.carrier().total(step())["update"]).all()


def test_an_exceptions_text_stays_at_the_site(toy):
    def fail(_):
        raise OSError("/data/patient7.png")

    federation = toy()
    federation.sites["s1"].answer = fail
    (carrier := federation.carrier()).total(step())
    assert named(carrier) == {("s1", REASONS["failed"])}
    assert not any(b"patient" in reply.header for _, _, reply in federation.heard)


def test_a_site_that_declares_a_million_samples_has_its_weight_capped(toy):
    carrier = toy(samples=(10, 10, 10**6), masked=False).carrier(weight_cap=3)
    assert carrier.total(step())["samples"] == 50
    assert named(carrier) == {("s2", "had its weight cut by federation.weight_cap")}


@pytest.mark.parametrize(("aggregate", "expected"), [("median", 3), ("trimmed", 13 / 3)])
def test_one_wild_site_cannot_steer_a_robust_round(toy, aggregate, expected):
    federation = toy(samples=[10] * 5, masked=False)
    for site, value in zip(federation.sites.values(), (1, 2, 3, 8, 1e6), strict=True):
        site.update[:] = value
    settings = ServerSettings(strategy="fedavg", aggregate=aggregate)
    state, _ = run_round(federation.carrier(), step().arrays, step(), settings, None)
    np.testing.assert_allclose(state["weights"], expected, rtol=1e-6)


@pytest.mark.parametrize(("method", "most_bytes", "kept"), [("int8", 1400, 990), ("top", 800, 100)])
def test_compression_keeps_the_largest_values(toy, method, most_bytes, kept):
    federation = toy(masked=False, compression=method, keep=0.1)
    update, exact = next(federation.carrier().each(step()))["update"], federation.expected("s0")
    largest = np.argsort(-np.abs(exact))[:kept]
    np.testing.assert_allclose(update[largest], exact[largest], atol=np.abs(exact).max() / 250)
    assert len(federation.heard[-1][2].body) < most_bytes
    assert method == "int8" or np.count_nonzero(update) == kept


def noisy(toy, totals, **how):
    multiplier = noise.multiplier_for(2, 1e-6, totals)
    federation = toy(noise=Noise(multiplier=multiplier, clip=1, images_per_person=1), **how)
    return federation, Budget(2, 1e-6, totals, lambda total, _: total), multiplier


def test_the_smallest_quorum_still_carries_the_whole_noise(toy):
    federation, budget, multiplier = noisy(toy, 2)
    federation.away = {"s0"}
    first, second = (federation.carrier(budget).total(Step(number=n)) for n in range(2))
    assert first["update"].std() == pytest.approx(3 * multiplier, rel=0.03)
    assert abs(np.corrcoef(first["update"], second["update"])[0, 1]) < 0.05


def test_the_budget_survives_a_resume_and_a_repeat_costs_nothing(toy):
    federation, budget, _ = noisy(toy, 2)
    first = federation.carrier(budget).total(Step())
    resumed = federation.carrier(budget)
    assert (resumed.total(Step())["update"] == first["update"]).all()
    resumed.total(Step(number=1))
    assert resumed.account().privacy.epsilon == pytest.approx(2, rel=1e-3)
    with pytest.raises(FedflockError, match="privacy budget of epsilon 2 is spent"):
        resumed.total(Step(number=2))


def test_a_sites_own_ledger_stops_a_coordinator_that_forgets(toy):
    federation, budget, _ = noisy(toy, 2, policy=Policy(epsilon=2))
    for state in ("first", "second"):
        federation.carrier(budget, state).total(Step())
    with pytest.raises(FedflockError, match=REASONS["budget"]):
        federation.carrier(budget, "third").total(Step())


def test_the_accounting_agrees_with_composing_each_total():
    import dp_accounting

    accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=1e-3)
    accountant.compose(dp_accounting.GaussianDpEvent(4.0), 12)
    assert noise.epsilon_of(12 / 4.0**2, 1e-6) == pytest.approx(
        accountant.get_epsilon(1e-6), rel=1e-3
    )


def test_arrays_divide_exactly_one_totals_cost():
    bounded = noise.Bounded({"a": np.zeros(5000), "b": np.zeros(())}, {"a": 7.0, "b": 2.0}, [])
    spread = noise.deviations(bounded, 3.0, 1.0)
    assert sum((bounded.bounds[n] / spread[n]) ** 2 for n in "ab") == pytest.approx(1 / 3.0**2)


def test_a_letter_of_another_version_is_refused(toy):
    assert replay(toy(), "s0", letters.Hello(protocol=letters.PROTOCOL + 1)).reason == "version"
