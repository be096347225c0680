"""The head beyond the face, on a template that is painted by rule, so that the right answer is known."""

import cv2
import numpy as np
import pytest
from visavis.scene.mesh import vertex_normals
from visavis.training.baking.bust import EYE_X_M, IRIS_RADIUS_M
from visavis.training.common.template import EYES, OUTSIDE, into_hair_m, load_template
from visavis.training.enrolment.appearance.atlas import ATLAS_SIZE, Atlas, AtlasAverage
from visavis.training.enrolment.appearance.base_texture import complete_texture
from visavis.training.enrolment.frames.masks import refined

TEMPLATE = load_template()
LIGHT, DARK, BLACK, FAIR, BLUE = (225, 175, 150), (85, 58, 45), (25, 20, 18), (190, 160, 95), (40, 80, 170)


def test_background_between_locks_of_hair_leaves_the_mask():
    image, mask = np.full((256, 256, 3), BLUE, np.uint8), np.zeros((256, 256), np.float32)
    image[60:, 80:176], mask[60:, 80:176] = BLACK, 1
    image[120:160, 83:87] = BLUE
    sharper = refined(cv2.GaussianBlur(mask, (0, 0), 1), image)
    assert sharper[125:155, 84:86].max() < 0.5 and sharper[70:, 92:170].min() > 0.9 and sharper[:50].max() < 0.1


def completed(skin, hair, cloth=BLUE, iris=(70, 130, 90), mark=None, falloff=0.0):
    """A function from a place to the texture's colour there, for someone in a V neck who was seen from the front."""
    atlas = Atlas.of(TEMPLATE, ATLAS_SIZE)
    (x, y, z), eyes = np.moveaxis(atlas.rest, -1, 0), np.isin(atlas.part, EYES)
    seen = np.full((ATLAS_SIZE, ATLAS_SIZE, 4), (*skin, 0), np.uint8)
    seen[into_hair_m(atlas.rest) > 0, :3], seen[y < -0.16 - 1.4 * (0.06 - np.abs(x)).clip(0), :3] = hair, cloth
    seen[eyes, :3], seen[eyes & (np.hypot(np.abs(x) - EYE_X_M, y) < IRIS_RADIUS_M), :3] = 200, iris
    if mark:
        seen[(np.hypot(x, y - 0.062) < 0.008) & (z > 0), :3] = mark
    facing = atlas.from_vertices(vertex_normals(TEMPLATE.vertices, TEMPLATE.faces)[:, 2]).clip(0, 1)
    seen[..., :3] = seen[..., :3] * (1 - falloff * (1 - facing))[..., None]
    seen[..., 3] = 255 * facing * np.where(eyes, np.abs(y) < 0.0025, np.isin(atlas.part, OUTSIDE) & (y > -0.22))
    seen[(seen[..., 3] == 0) | (z < -0.09)] = (0, 255, 0, 0)
    average = AtlasAverage(ATLAS_SIZE)
    average.add(seen)
    texture = complete_texture(TEMPLATE, TEMPLATE.vertices, average, 2000).colours

    def colour_at(place, reach_m=0.002, parts=OUTSIDE):
        distances = np.where(np.isin(atlas.part, parts), np.linalg.norm(atlas.rest - place, axis=2), 1)
        return texture[distances < distances.min() + reach_m].mean(0)

    return texture, colour_at


@pytest.mark.slow
@pytest.mark.parametrize(("skin", "hair"), [(LIGHT, BLACK), (DARK, BLACK), (LIGHT, FAIR), (DARK, DARK)])
def test_the_unseen_back_has_the_persons_hair_skin_and_top(skin, hair):
    colour_at = completed(skin, hair)[1]
    expected = {
        (0, 0.03, -0.17): hair,
        (0, -0.115, -0.14): skin,
        (0.09, -0.02, -0.085): skin,  # an ear
        (0, -0.2, -0.19): BLUE,
        (0, -0.223, -0.03): skin,  # the V goes on below the picture
        (0, -0.28, 0): BLUE,
    }
    for place, colour in expected.items():
        assert np.abs(np.log((colour_at(place) + 12) / np.add(colour, 12))).max() < 0.3, place


@pytest.mark.slow
def test_the_side_of_a_neck_that_was_lit_from_the_front_is_not_dark_but_the_ears_hollow_is():
    colour_at = completed(LIGHT, BLACK, falloff=0.6)[1]
    cheek, neck = (colour_at(place, 0.005).sum() for place in ((0.04, -0.035, 0), (0.055, -0.1, -0.08)))
    assert neck > 0.75 * cheek and colour_at((0.067, -0.028, -0.069)).sum() < 0.85 * neck


@pytest.mark.slow
def test_an_iris_keeps_its_colour_under_the_lid():
    colour_at = completed(LIGHT, BLACK)[1]
    assert colour_at((EYE_X_M, 0.0042, 0.015), 0.0004, EYES) == pytest.approx((70, 130, 90), abs=20)
    assert colour_at((EYE_X_M, 0.0085, 0.013), 0.0004, EYES) == pytest.approx((200, 200, 200), abs=20)


@pytest.mark.slow
def test_a_grey_picture_gives_a_grey_texture():
    texture = completed((170,) * 3, (30,) * 3, (90,) * 3, (60,) * 3)[0]
    assert np.ptp(texture, axis=2).max() < 3


@pytest.mark.slow
def test_one_picture_is_enough_to_keep_a_fringe_and_a_print():
    colour_at = completed(LIGHT, BLACK, mark=(200, 30, 30))[1]
    assert colour_at((0, 0.062, 0.02)) == pytest.approx((200, 30, 30), abs=25)
