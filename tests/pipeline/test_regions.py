import numpy as np

from fedflock.features.pipeline.regions import cut_patches, find_boxes, find_segments, paint_boxes


def as_maps(labels, classes):
    return np.eye(classes, dtype=np.float32)[labels].transpose(2, 0, 1).copy()


def test_touching_boxes_come_back_apart_from_their_coarse_mask():
    corners = np.array([[8, 8, 24, 24], [24, 8, 40, 24], [32, 32, 64, 64]]) / 64
    mask = paint_boxes(corners, np.array([0, 0, 1]), 2, (64, 64))

    found = find_boxes(as_maps(mask, 3), 64, 64)

    order = found.corners[:, 0].argsort()
    np.testing.assert_allclose(found.corners[order], corners, atol=1e-6)
    assert found.evidence[order].tolist() == [[1, 0], [1, 0], [0, 1]]


def test_the_smallest_box_is_painted_and_lies_on_top():
    corners = np.array([[0.5, 0.5, 0.501, 0.501], [0, 0, 1, 1], [0.999, 0.999, 1, 1]])
    mask = paint_boxes(corners, np.array([0, 1, 2]), 3, (8, 8))
    assert np.bincount(mask.ravel()).tolist() == [1, 35, 1, 27]


def test_an_empty_scene_has_no_regions():
    mask = paint_boxes(np.zeros((0, 4)), np.zeros(0, int), 2, (8, 8))
    found = find_boxes(as_maps(mask, 3), 32, 32)
    assert (found.corners.shape, found.evidence.shape) == ((0, 4), (0, 2))
    assert cut_patches(np.zeros((32, 32, 3), np.uint8), found, 16) == []


def test_segments_are_connected_and_not_tiny_and_their_surroundings_are_dimmed():
    labels = np.zeros((40, 40), int)
    labels[10:30, 10:30] = labels[:4, :4] = labels[38, 38] = 1

    found = find_segments(as_maps(labels, 2), 40, 40)

    assert (40 * found.corners).round().tolist() == [[0, 0, 40, 40], [10, 10, 30, 30], [0, 0, 4, 4]]
    assert found.owners[[0, 20, 0, 38], [20, 20, 0, 38]].tolist() == [0, 1, 2, -1]
    square = cut_patches(np.full((40, 40, 3), 200, np.uint8), found, 26)[1]
    assert (square[13, 13, 0], square[0, 0, 0]) == (200, 100)
