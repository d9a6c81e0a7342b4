import math

import cv2
import numpy as np
import pytest
from skimage.feature import graycomatrix, graycoprops

from fedflock.features.textures import description, maps, skeletons


def random_patches(count, side=45):
    coarse = np.random.default_rng(0).integers(256, size=(count, 9, 9, 3), dtype=np.uint8)
    return [cv2.resize(each, (side, side), interpolation=cv2.INTER_CUBIC) for each in coarse]


def test_cooccurrence_of_many_maps_equals_scikit_images_of_each():
    levels = [
        each for patch in random_patches(3) for each in maps.texture_maps(patch[..., 0].copy())
    ]
    matrices = [graycomatrix(each, [1], description.ANGLES, maps.LEVELS, True) for each in levels]
    plain = [
        np.ravel([graycoprops(matrix, name) for name in description.PROPERTIES])
        for matrix in matrices
    ]
    np.testing.assert_allclose(description.cooccurrence_features(levels), plain, rtol=1e-12)


@pytest.mark.parametrize("side", [16, 45])
def test_a_patch_is_described_alike_in_any_company(side):
    patches = [*random_patches(3, side), np.zeros((side, side, 3), np.uint8)]
    together = description.describe_textures(patches)

    assert together.shape == (4, description.WIDTH)
    assert np.isfinite(together).all()
    alone = [description.describe_textures([patch])[0] for patch in patches]
    np.testing.assert_allclose(together, alone, rtol=1e-12)


def test_every_map_responds_to_a_spot_and_not_far_from_it():
    grey = np.full((48, 48), 40, np.uint8)
    cv2.circle(grey, (30, 16), 3, 220, -1)
    grey = cv2.GaussianBlur(grey, (5, 5), 1)

    for levels in maps.texture_maps(grey):
        background = levels[36:42, 8:14]
        assert levels.max() < maps.LEVELS
        assert np.ptp(background) == 0
        assert (levels[12:21, 26:35] != background[0, 0]).any()


def test_relevance_is_the_papers():
    assert skeletons.relevance((0, 0), (3, 0), (3, 6)) == pytest.approx(math.pi / 2 * 18 / 9)
    assert skeletons.relevance((0, 0), (3, 0), (5, 0)) == 0


def test_evolution_drops_a_notch_before_a_corner():
    notched = [(0, 0), (9, 0), (10, 1), (11, 0), (20, 0), (20, 10), (0, 10)]
    assert skeletons.evolve(notched, 4) == [0, 4, 5, 6]
    assert skeletons.evolve(notched, 12) == list(range(7))


def test_pruning_removes_a_spurs_branch_and_keeps_the_trunk():
    shape = cv2.fillPoly(np.zeros((80, 80), np.uint8), [np.array([(4, 60), (76, 60), (40, 4)])], 1)
    shape[60:68, 39:42] = 1
    (outline,), _ = cv2.findContours(shape, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)

    whole, *_, coarsest = (k for _, k in skeletons.pruned_skeletons(outline[:, 0], shape.shape))

    spur = np.s_[61:66, 38:43]
    assert whole[spur].any()
    assert not coarsest[spur].any()
    assert coarsest[15:35, 38:43].any(axis=1).all()
    assert not (coarsest & ~whole).any()
