"""From OpenXR's conventions to ours: hands, faces, and the wearer's place."""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from visavis.capture.xr import reading as hands
from visavis.capture.xr.reading import XrReading
from visavis.render.xr.terrace import eye_camera
from visavis.runtime.inputs.voice import weights_of
from visavis.runtime.xr.loader import load_openxr
from visavis.runtime.xr.wearer import ROAMING_M, PlaySpace
from visavis.scene.camera import Camera
from visavis.scene.face.arkit import ARKIT_NAMES
from visavis.scene.pose import RigidPose, about_up, heading_rad

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no OpenXR")

HOME = RigidPose(about_up(np.pi), np.array([0, -1.6, 1.3]))
turns, places = st.floats(-3.1, 3.1), st.floats(-3, 3)


def standing(x=0.0, y=1.6, z=0.0, turn=0.0, **more):
    return XrReading(0, RigidPose(about_up(np.pi + turn), np.array([x, y, z])), (), **more)


@pytest.mark.parametrize(("side", "outward"), [(0, -1), (1, 1)])
def test_a_controller_held_upright_gives_a_hand_with_its_thumb_up_and_its_palm_inwards(side, outward):
    grip = RigidPose(Rotation.from_euler("x", 60, degrees=True).as_matrix(), np.zeros(3))
    wrist = hands.holding(grip, side, 0, 0).wrist
    assert np.linalg.det(wrist.rotation) == pytest.approx(1)
    fingers, back, thumb = (wrist.rotation * (-outward, 1, 1)).T
    assert np.allclose([fingers, back, thumb], [(0, 0, -1), (outward, 0, 0), (0, 1, 0)])
    assert wrist.position[2] > 0.05 and outward * wrist.position[0] > 0


def left_hand(bend_rad, thumb_on_forefinger=False):
    """21 points in the hand's own frame."""
    points = [np.zeros(3), *(np.array([0.02, 0, 0.02]) * step for step in (1, 2.2, 3.2, 4))]
    for across_m in (0.025, 0.0, -0.02, -0.04):
        points.append(np.array([0.09, 0, across_m]))
        for joint in (1, 2, 3):
            points.append(points[-1] + 0.028 * np.array([np.cos(joint * bend_rad), -np.sin(joint * bend_rad), 0]))
    if thumb_on_forefinger:
        points[4] = points[8] - (0, 0.008, 0)
    return np.array(points)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(
    ("bend_rad", "touching", "trigger", "grip"), [(0.1, False, 0, 0), (0.55, True, 1, 0), (1.35, True, 0, 1)]
)
def test_a_pinch_is_the_trigger_and_a_fist_the_grip(side, bend_rad, touching, trigger, grip):
    pose = RigidPose(Rotation.from_rotvec([0.4, 1.0, -2.0]).as_matrix(), np.array([0.2, 1.2, -0.3]))
    hand = hands.bare(pose.apply(left_hand(bend_rad, touching) * (1 - 2 * side, 1, 1)), side, np.array([0, 1.6, 0]))
    assert (hand.trigger, hand.grip) == (trigger, grip)
    assert np.allclose(hand.target.wrist.matrix(), pose.matrix()) and np.allclose(hand.target.fingers[1:, 1:], bend_rad)


def face_from(monkeypatch, extension, values, refused=()):
    """The named weights that a runtime's `values` give, through pyopenxr's own structures and prototypes."""
    load_openxr()
    import xr
    from visavis.capture.xr import expressions, sensors

    def fill(array, names):
        assert len(array) == len({int(place) for name, place in names.__members__.items() if name != "COUNT"})
        for name in values.keys() & names.__members__:
            array[int(names[name])] = values[name]

    def answer(_, *arguments):
        state = arguments[-1].contents
        if isinstance(state, xr.FacialExpressionsHTC):
            eyes, state.is_active = state.expression_count == 14, True
            fill(state.expression_weightings, xr.EyeExpressionHTC if eyes else xr.LipExpressionHTC)
        elif isinstance(state, xr.FaceStateANDROID):
            array = (ctypes.c_float * state.parameters_capacity_input).from_address(
                ctypes.addressof(state.parameters.contents)
            )
            fill(array, xr.FaceParameterIndicesANDROID)
            state.is_valid = True
        else:
            second = isinstance(state, xr.FaceExpressionWeights2FB)
            fill(state.weights, xr.FaceExpression2FB if second else xr.FaceExpressionFB)
            status = state if second else state.status
            status.is_valid, status.is_eye_following_blendshapes_valid = bool(values), "blind" not in values
        return 0

    def create(kind):
        def creating(_, wanted):
            if getattr(wanted, "facial_tracking_type", None) in [xr.FacialTrackingTypeHTC[name] for name in refused]:
                raise xr.FeatureUnsupportedError
            return kind()

        return creating

    kept = []
    monkeypatch.setattr(
        xr, "get_instance_proc_addr", lambda _, name: kept.append(getattr(xr, f"PFN_{name}")(answer)) or kept[-1]
    )
    for name, kind in (
        ("face_tracker2_fb", xr.FaceTracker2FB),
        ("face_tracker_fb", xr.FaceTrackerFB),
        ("face_tracker_android", xr.FaceTrackerANDROID),
        ("facial_tracker_htc", xr.FacialTrackerHTC),
    ):
        monkeypatch.setattr(xr, f"create_{name}", create(kind))
    parts = [read(1) for read in sensors.face_trackers(SimpleNamespace(instance=None), {extension})]
    weights = expressions.merged(parts)
    return None if weights is None else dict(zip(ARKIT_NAMES, weights.tolist(), strict=True))


def moved(weights):
    return {name: weight for name, weight in weights.items() if weight > 0}


@pytest.mark.parametrize("extension", ["XR_FB_face_tracking2", "XR_FB_face_tracking", "XR_ANDROID_face_tracking"])
def test_metas_and_androids_weights_land_on_the_same_side_of_the_face(monkeypatch, extension):
    values = {
        "EYES_CLOSED_L": 1,
        "EYES_LOOK_LEFT_R": 0.5,
        "LIP_CORNER_PULLER_R": 0.75,
        "CHEEK_PUFF_L": 1,
        "JAW_DROP": 9,
    }
    weights = face_from(monkeypatch, extension, values | {"TONGUE_OUT": 1})
    tongue = {} if extension == "XR_FB_face_tracking" else {"tongueOut": 1}
    assert moved(weights) == {
        **{"eyeBlinkLeft": 1, "eyeLookInRight": 0.5, "mouthSmileRight": 0.75, "cheekPuff": 0.5, "jawOpen": 1},
        **tongue,
    }
    assert np.isnan(list(weights.values())).sum() == 1 - len(tongue)


def test_htcs_two_trackers_work_together_and_apart(monkeypatch):
    values = {"RIGHT_BLINK": 1, "LEFT_OUT": 0.5, "MOUTH_SMILE_LEFT": 1, "MOUTH_APE_SHAPE": 0.25, "JAW_OPEN": 0.25}
    lips = {"mouthSmileLeft": 1, "mouthClose": 0.25, "jawOpen": 0.5}
    both = face_from(monkeypatch, "XR_HTC_facial_tracking", values)
    assert moved(both) == lips | {"eyeBlinkRight": 1, "eyeLookOutLeft": 0.5}
    alone = face_from(monkeypatch, "XR_HTC_facial_tracking", values, refused=["EYE_DEFAULT"])
    assert moved(alone) == lips and np.isnan(alone["eyeBlinkRight"])


def test_an_unseen_face_gives_nothing_and_the_gaze_fills_in_for_unseen_eyes(monkeypatch):
    assert face_from(monkeypatch, "XR_FB_face_tracking2", {}) is None and weights_of(standing()) is None
    blind = face_from(monkeypatch, "XR_FB_face_tracking2", {"blind": 1, "EYES_LOOK_RIGHT_L": 1, "JAW_DROP": 1})
    weights = weights_of(standing(weights=np.array([*blind.values()]), gaze=np.array([0.3, 0.2, 1])))
    assert moved(dict(zip(ARKIT_NAMES, weights, strict=True))).keys() == {
        *("jawOpen", "eyeLookOutLeft", "eyeLookInRight", "eyeLookUpLeft", "eyeLookUpRight")
    }


@given(places, st.floats(0.5, 2.3), places, turns, st.booleans())
def test_recentring_faces_the_webcam_and_the_scene_wherever_the_wearer_is(x, y, z, turn, floor_known):
    reading = standing(x, y, z, turn, floor_known=floor_known)
    rig = PlaySpace(reading, 1.62, HOME)
    targets, head = rig.targets(reading), rig.in_scene(reading.head)
    assert np.allclose(targets.head.matrix(), RigidPose(np.eye(3), np.array([0, 0, -0.7])).matrix())
    assert targets.floor_y == pytest.approx(-1.62) and np.allclose(head.rotation, HOME.rotation)
    on_real_floor = floor_known and 1.35 < y < 2.2
    assert np.allclose(head.position - HOME.position, (0, y if on_real_floor else 1.6, 0))


@given(st.floats(1.0, 2.0), st.floats(0.5, 2.5), turns, places)
def test_the_avatars_hand_is_seen_where_the_real_one_is_whatever_the_wearers_size(eyes_m, avatar_m, turn, x):
    reading = standing(y=eyes_m)
    rig, wrist = PlaySpace(reading, avatar_m, HOME), RigidPose(np.eye(3), np.array([0.2, eyes_m - 0.3, -0.4]))
    rig.teleport(reading.head, np.array([x, 0, 1]))
    rig.turn(reading.head, turn)
    eye = rig.in_scene(RigidPose(np.eye(3), reading.head.position))
    real, drawn = (Camera(99, 99, 50, (40, 40), pose).clip_matrix() for pose in (eye, rig.viewing_self(eye)))
    assert np.allclose(real @ (*rig.in_scene(wrist).position, 1), drawn @ (*rig.sent(wrist).position, 1))
    assert np.allclose(eye.position[[0, 2]], (x, 1)) and np.isclose(heading_rad(eye.rotation), turn)


@given(turns, turns, st.floats(-1, 3), places)
def test_a_teleport_lands_on_the_floor_and_on_the_terrace(yaw, pitch, y, x):
    aim = RigidPose(Rotation.from_euler("YX", [yaw, pitch]).as_matrix(), HOME.position + np.array([2 * x, y, 0]))
    landing = PlaySpace(standing(), 1.6, HOME).arc(aim)[-1] - HOME.position
    assert landing[1] == pytest.approx(min(y, 0), abs=1e-9) and np.hypot(*landing[::2]) < ROAMING_M + 1e-9


@pytest.mark.slow
@given(*4 * [st.floats(0.5, 1.5)], st.integers(200, 2500), st.integers(200, 2500))
def test_an_eyes_picture_spans_exactly_the_view_that_the_runtime_gave(left, right, up, down, width, height):
    camera = eye_camera(RigidPose.identity(), (-left, right, up, -down), (width, height))
    corners = camera.project(np.array([[-left, up, -1], [right, -down, -1]]))
    assert np.abs(corners - [(0, 0), (camera.width, camera.height)]).max() <= 0.5
    assert camera.width <= width and camera.height <= height and (camera.width == width or camera.height == height)
