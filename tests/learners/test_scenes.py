import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fedflock.data.overview import Overview
from fedflock.features import export_pyramid, pretrained
from fedflock.features.pyramids import PyramidSource, load_pyramid
from fedflock.features.runtime import INPUT, open_session
from fedflock.features.scenes import Frame, Objects, find_objects, label_pixels
from fedflock.learners.gradient.replica import Replica
from fedflock.learners.mirroring import may_mirror_scenes
from fedflock.learners.scenes.decoder import DecoderShape, answers
from fedflock.learners.scenes.export import TrainedDecoder
from fedflock.learners.scenes.losses import claim_cells, detection_loss, segmentation_loss
from fedflock.learners.scenes.views import Views
from fedflock.settings import Settings
from fedflock.settings.defaults import decide


def objects(*corners):
    corners = np.array(corners, np.float32).reshape(-1, 4)
    return Objects(corners, np.zeros(len(corners), int), np.ones(len(corners)))


def test_only_the_likeliest_of_a_labels_overlapping_boxes_is_kept():
    scores = np.array([[[0.9, 0.8, 0.7, 0.01]], [[0, 0.6, 0, 0]]], np.float32)
    boxes = [(0, 0, 0.5, 0.5), (0, 0, 0.5, 0.45), (0.5, 0, 1.2, 0.5), (0, 0.5, 1, 1)]
    found = find_objects(scores, np.array(boxes, np.float32).T[:, None])
    assert found.confidences.tolist() == pytest.approx([0.9, 0.7, 0.6])
    assert found.labels.tolist() == [0, 0, 1]
    assert found.corners[1].tolist() == [0.5, 0, 1, 0.5]


def test_an_empty_scene_has_no_objects():
    assert find_objects(np.zeros((2, 3, 3)), np.zeros((4, 3, 3))).corners.shape == (0, 4)


def test_pixels_take_the_likeliest_label_at_any_size():
    probabilities = np.array([[[0.9, 0.1]], [[0.1, 0.9]]], np.float32)
    assert label_pixels(probabilities, 4, 2).tolist() == [[0, 0, 1, 1]] * 2


def test_touching_and_tiny_objects_each_get_cells_of_equal_weight():
    truth = objects((0, 0, 0.5, 1), (0.5, 0, 1, 1), (0.8, 0.1, 0.81, 0.11))
    claims = claim_cells(truth, np.zeros(3, bool), 16, 16)
    for corners in truth.corners:
        own = (claims.corners == corners).all(axis=1)
        assert (claims.share[own].sum(), claims.heat[own].max()) == pytest.approx((1, 1))


def test_nothing_is_learnt_under_an_ignored_box():
    output = torch.zeros(1, 5, 4, 4, requires_grad=True)
    claims = claim_cells(objects((0, 0, 0.5, 1)), np.ones(1, bool), 4, 4)
    detection_loss(output, [claims]).backward()
    assert (output.grad[0, 0] != 0).tolist() == [[False, False, True, True]] * 4


def test_the_loss_leads_to_the_annotated_boxes():
    truth = objects((0.1, 0.2, 0.4, 0.9), (0.4, 0.3, 0.8, 0.7))
    claims = claim_cells(truth, np.zeros(2, bool), 8, 12)
    output = torch.zeros(1, 5, 8, 12, requires_grad=True)
    optimiser = torch.optim.Adam([output], 0.05)
    for _ in range(200):
        optimiser.zero_grad()
        detection_loss(output, [claims]).backward()
        optimiser.step()
    shape = DecoderShape(task="objects", maps=((8, 12, 1),), width=8, classes=1)
    found = find_objects(*(each[0].numpy() for each in answers(output.detach(), shape)))
    sure = found.corners[found.confidences > 0.5]
    assert sure[np.argsort(sure[:, 0])] == pytest.approx(truth.corners, abs=0.02)


def test_void_pixels_cost_nothing():
    output = torch.tensor([[[[30.0, 0, 5]], [[0, 30, -7]]]])
    assert segmentation_loss(output, [np.array([[0, 1, -1]])]) == pytest.approx(0, abs=1e-5)
    assert segmentation_loss(output, [np.full((1, 3), -1)]) == 0


@settings(max_examples=30, derandomize=True, deadline=None)
@given(digest=st.binary(min_size=4, max_size=4), view=st.integers(0, 7))
def test_a_view_moves_pixels_boxes_and_masks_alike(digest, view):
    mask = np.zeros((100, 200), np.int16)
    mask[35:60, 70:110] = 1
    variation = Views(count=8, strength=1, mirror=True).variation(digest, view)
    moved, _ = variation.objects(objects((0.35, 0.35, 0.55, 0.6)))
    image = variation.image(np.dstack([255 * mask] * 3).astype(np.uint8))
    for inside in (variation.labels(mask, 200, 100, -1) == 1, image[..., 0] > 170):
        ys, xs = np.nonzero(inside)
        corners = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
        assert corners == pytest.approx(moved.corners[0] * [200, 100, 200, 100], abs=1.5)


@pytest.mark.parametrize(
    ("labels", "mirrored"),
    [(["car", "bus"], True), (["car", "turn left"], False), (["b", "d"], False), (["10"], False)],
)
def test_scenes_are_mirrored_only_where_labels_survive_it(labels, mirrored):
    assert may_mirror_scenes(labels, "auto") is mirrored


@pytest.mark.parametrize("backbone", ["test_efficientnet.r160_in1k", "test_vit.r160_in1k"])
def test_any_backbone_exports_with_its_decoder(backbone, monkeypatch):
    def create(name, size, **_):
        return pretrained.create_timm_model(name, size, pretrained=False)

    monkeypatch.setattr(export_pyramid, "create_timm_model", create)
    source = PyramidSource(backbone=backbone, frame=Frame(width=96, height=64), finest=8)
    shape = DecoderShape(task="objects", maps=load_pyramid(source).shapes, width=8, classes=2)
    weights = Replica(shape.build()).flat_weights()
    weights += np.random.default_rng(0).normal(0, 0.2, len(weights))
    model = TrainedDecoder(source, shape, {"weights": weights})
    pixels = np.random.default_rng(0).integers(256, size=(64, 96, 3), dtype=np.uint8)
    session = open_session(model.export().SerializeToString())
    scores, corners = session.run(None, {INPUT: pixels[None]})
    assert corners.shape == (1, 4, 8, 12)
    assert scores[0] == pytest.approx(model.probabilities(pixels), abs=1e-4)


@pytest.mark.parametrize(
    ("small_object", "frame"), [(0.1, (480, 352, 8)), (0.04, (576, 448, 8)), (0.01, (704, 512, 4))]
)
def test_smaller_objects_get_a_larger_frame_and_then_a_finer_map(small_object, frame):
    data = Overview("", ["a"], 500, 0, 0, 0, False, False, 480, task="objects", aspect=4 / 3)
    scene = decide(Settings(), Overview(**vars(data) | {"small_object": small_object})).scene
    assert (scene.width, scene.height, scene.stride) == frame
