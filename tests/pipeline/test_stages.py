import numpy as np
import pytest
import torch
from scipy.special import softmax

from fedflock.features.pipeline.design import Description, Design
from fedflock.features.pipeline.stages import Pipeline
from fedflock.features.pipeline.switch import run_stage
from fedflock.features.pretrained import seeded
from fedflock.features.runtime import open_session
from fedflock.features.scenes import Frame, find_objects
from fedflock.learners.gradient.replica import Replica
from fedflock.learners.pipeline.agent import Agent
from fedflock.learners.pipeline.export import bundle, head_graph, segnet_graph
from fedflock.learners.pipeline.networks import HeadShape, SegNetShape
from fedflock.learners.pipeline.refinement import refine, squared_errors
from fedflock.settings import Settings


def test_each_stage_of_one_graph_answers_as_its_network_does():
    rng, frame = np.random.default_rng(0), Frame(width=96, height=64)
    segnet, head = SegNetShape(width=4, classes=3), HeadShape(inputs=5, width=8, classes=3)
    with seeded(0):
        finder, namer = Replica(segnet.build()), Replica(head.build())
    offsets, moments = np.array([0.5, 0, -0.5]), np.array([[1] * 5, [2] * 5], np.float32)
    finding = {"weights": 3 * finder.flat_weights(), "offsets": offsets}
    naming = {"weights": namer.flat_weights(), "offsets": offsets, "moments": moments}
    graphs = {
        "segnet": segnet_graph(segnet, frame, finding),
        "head": head_graph(head, naming | {"temperature": np.array(0.25)}),
    }
    session = open_session(bundle(graphs).SerializeToString())
    pixels, state = rng.integers(256, size=frame.shape, dtype=np.uint8), rng.random(5, np.float32)

    finder.load(finding)
    # With gradients, so that SegNet unpools as it does in training.
    images = torch.tensor(pixels[None]).permute(0, 3, 1, 2).float()
    logits = finder.model.eval()(images)[0].detach()
    values = namer.model.eval()(torch.tensor((state - 1) / 2)).detach()
    expected = softmax(logits.numpy() + offsets[:, None, None], axis=0)
    assert expected.std(axis=(1, 2)).max() > 0.01
    np.testing.assert_allclose(run_stage(session, "segnet", pixels), expected, atol=2e-3)
    expected = softmax(4 * values.numpy() + offsets)
    np.testing.assert_allclose(run_stage(session, "head", state), expected, atol=1e-5)


def renaming_pipeline(task, maps):
    """Its head calls everything label 1, and its features are unused."""
    description = Description(backbone="", patch=16, textures=False)
    design = Design(task=task, segnet=Frame(width=32, height=32), description=description)
    answer = np.array([0.1, 0.8, 0.1], np.float32)
    return Pipeline(design, lambda _: maps, lambda p: np.zeros((len(p), 1)), lambda _: answer)


def test_the_head_has_the_last_word_on_a_region():
    maps, pixels = np.zeros((3, 32, 32), np.float32), np.zeros((32, 32, 3), np.uint8)
    maps[0, 10:22, 10:22] = 1
    maps[2] = 1 - maps[0]

    found = find_objects(*renaming_pipeline("objects", maps)(pixels))
    (painted,) = renaming_pipeline("masks", maps)(pixels)

    assert (found.labels[0], found.confidences[0]) == (1, pytest.approx(0.8))
    np.testing.assert_allclose(found.corners[0], [0.25, 0.25, 0.75, 0.75])
    assert (painted.argmax(axis=0) == 1).all()


def linear(weights):
    network = torch.nn.Linear(2, 2, bias=False)
    network.weight.data = torch.tensor(weights)
    return network


def test_the_agent_replays_what_it_tried_against_the_target_network():
    network, rng = linear([[2.0, 3.0], [1.0, 4.0]]), np.random.default_rng(0)
    agent = Agent(network, discount=0.5, exploration=0, replay=8)
    states, right = torch.eye(2), torch.tensor([0, 0])
    # It takes actions 0 and 1, worth 2 and 4. Their goals are 1 + 4/2 and -1 + 2/2.
    assert agent.loss(states, right, rng).item() == (1**2 + 4**2) / 2

    network.weight.data = torch.tensor([[3.0, 1.0], [0.0, 0.5]])
    # Now it takes 0 twice, for goals of 3 and 1 + 2/2, and replays both earlier actions.
    assert agent.loss(states, right, rng).item() == (0 + 1**2 + 0 + 0.5**2) / 4


def test_the_agent_learns_the_right_actions_from_rewards_alone():
    network, rng = linear([[0.0, 0.0], [0.0, 0.0]]), np.random.default_rng(0)
    agent = Agent(network, discount=0, exploration=0.5, replay=16)
    optimiser = torch.optim.SGD(network.parameters(), 0.5)
    for _ in range(60):
        optimiser.zero_grad()
        agent.loss(torch.eye(2).repeat(2, 1), torch.tensor([1, 0, 1, 0]), rng).backward()
        optimiser.step()
    np.testing.assert_allclose(network.weight.data, [[-1, 1], [1, -1]], atol=0.01)


def test_squared_errors_are_those_of_the_shifted_logits():
    rng = np.random.default_rng(0)
    logits, truth, offsets = rng.normal(size=(30, 4)), rng.integers(4, size=30), rng.random((5, 4))
    halves = [(softmax(logits[part], axis=1), truth[part]) for part in (np.s_[:9], np.s_[9:])]

    total = squared_errors(halves, offsets)

    plain = [((softmax(logits + each, axis=1) - np.eye(4)[truth]) ** 2).sum() for each in offsets]
    np.testing.assert_allclose(total["squared_errors"], plain, rtol=1e-5)
    assert total["cases"] == 30


@pytest.mark.parametrize("swarm", ["psfoa", "fp-sfoa"])
def test_a_swarm_undoes_a_wrong_bias_in_one_exchange_an_iteration(swarm):
    outputs, asked = [(softmax(np.tile([0.9, 0, 0], (3, 1)), axis=1), np.arange(3))], []

    def errors_of(offsets):
        asked.append(offsets.shape)
        return squared_errors(outputs, offsets)

    offsets, before, after = refine(swarm, 3, errors_of, Settings())

    assert asked == [(12, 3)] * 26
    assert before == pytest.approx(
        squared_errors(outputs, np.zeros((1, 3)))["squared_errors"][0] / 3
    )
    assert after == pytest.approx(2 / 3, abs=2e-3)
    np.testing.assert_allclose(offsets[1:] - offsets[0], 0.9, atol=0.2)
