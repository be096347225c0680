"""Peers' bodies in a call: drawn ahead, carried through drop-outs, and blended back."""

from dataclasses import replace

import numpy as np
import pytest
from callbed.network import wait_for
from callbed.simulated import joints_of, received
from support.motion import walk
from visavis.models.engine import load_graph
from visavis.models.motion import BACKBONES, BEST, conventions
from visavis.models.motion.predictor import Predictor
from visavis.runtime import Call, Host, Hosting, Manner
from visavis.runtime.call.bodies import Arrival, Bodies
from visavis.runtime.moment import at_rest
from visavis.runtime.session.playback import MotionTrack
from visavis.scene.body.joints import HEAD, THIGHS
from visavis.scene.body.skeleton import USUAL_SKELETON, BodyPose, in_room, resting_body, seated
from visavis.scene.errors import VisavisError
from visavis.scene.pose import RigidPose, from_vectors
from visavis.scene.presence import BODY_PACKET_BYTES, FACE_PACKET_BYTES, unpack

WALK = MotionTrack(walk(6, 60), USUAL_SKELETON)


def walking(seconds, fps=30):
    return [WALK.at(time_s) for time_s in np.arange(0, seconds, 1 / fps)]


def shown(sent, transit_s, from_s=0.0, to_s=None, **options):
    """Each of: the display's times, what was drawn, and the newest packet."""
    frames = received(sent, transit_s, np.arange(0.003, to_s or sent[-1].time_s, 1 / 60), Bodies(**options))
    return zip(*(frame for frame in frames if frame[0] > from_s), strict=True)


def error_m(presences, times_s):
    return np.linalg.norm(joints_of(presences) - joints_of(map(WALK.at, times_s)), axis=-1).mean()


def largest_step_m(presences):
    return np.linalg.norm(np.diff(joints_of(presences), axis=0), axis=-1).max()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fps", "delay_s", "loss"), [(30, 0.1, 0), (30, 0.3, 0), (25, 0.1, 0.1), (10, 0.1, 0), (5, 0.1, 0)]
)
def test_a_body_is_drawn_nearer_its_present_than_its_newest_packet(fps, delay_s, loss):
    random = np.random.default_rng(0)
    times_s, drawn, newest = shown(
        walking(3, fps), lambda _: None if random.random() < loss else delay_s + random.uniform(0, 0.04), 1.5
    )
    assert error_m(drawn, times_s) < 0.45 * error_m(newest, times_s)


def test_the_head_stays_on_its_body_while_the_lips_wait():
    sent = [replace(each, face=np.full_like(each.face, each.time_s)) for each in walking(2)]
    times_s, drawn, _ = shown(sent, lambda _: 0.2, 1)
    for now_s, presence in zip(times_s, drawn, strict=True):
        assert presence.face[0] == pytest.approx(now_s - 0.2, abs=0.04)
        assert in_room(presence.body.rotations)[HEAD] == pytest.approx(presence.head.rotation, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("gap_s", [0.2, 0.6, 2.5])
def test_a_drop_out_is_carried_and_ends_with_no_pop(gap_s):
    times_s, drawn, newest = shown(walking(2.8 + gap_s), lambda t: None if 1.5 < t < 1.5 + gap_s else 0.05, 1.5)
    gap = slice(round(60 * min(gap_s, 0.6)))
    assert error_m(drawn[gap], times_s[gap]) < 0.5 * error_m(newest[gap], times_s[gap])
    assert largest_step_m(drawn) < 0.1 + largest_step_m(map(WALK.at, times_s)) < largest_step_m(newest)
    assert error_m(drawn[-10:], times_s[-10:]) < 0.04


def sitting(seconds, noise_rad=0.0):
    """With one arm held up."""
    random, rest = np.random.default_rng(0), at_rest(0)
    rotations = seated(resting_body(rest.head, 0)).rotations
    rotations[7] = from_vectors(np.array([0, -2.0, 0]))
    for time_s in np.arange(0, seconds, 1 / 30):
        turned = from_vectors(random.normal(0, noise_rad, (19, 3))) @ rotations
        head = RigidPose(in_room(turned)[HEAD], rest.head.position + random.normal(0, noise_rad / 4, 3))
        yield replace(rest, time_s=time_s, head=head, body=BodyPose(turned))


def test_someone_who_sits_still_neither_shakes_nor_drifts():
    _, drawn, newest = shown([*sitting(3, 0.002)], lambda _: 0.3, 1.5)
    drawn, newest = joints_of(drawn), joints_of(newest)
    assert drawn.std(0).mean() < newest.std(0).mean()
    assert np.abs(drawn.mean(0) - newest.mean(0)).max() < 0.001


def test_forecasts_of_motion_that_cannot_be_foreseen_are_soon_ignored():
    sent = [*sitting(4, 0.04)]
    _, drawn, newest = shown(sent, lambda _: 0.3, 3)
    assert joints_of(drawn).std(0).mean() < 1.2 * joints_of(newest).std(0).mean()


def test_a_silent_peer_comes_to_rest_and_stays_seated():
    times_s, drawn, _ = shown([*sitting(1)], lambda _: 0.05, 0.9, 3.5)
    rest = seated(resting_body(drawn[-1].head, times_s[-1]))
    assert drawn[-1].body.rotations == pytest.approx(rest.rotations, abs=1e-4)
    assert in_room(rest.rotations)[THIGHS, 1, 1].max() < 0.3
    assert largest_step_m(drawn) < 0.015


def test_a_body_that_is_found_and_lost_blends_from_and_to_rest():
    sent = [each if 0.5 < each.time_s < 1.5 else replace(each, body=None) for each in sitting(3)]
    _, drawn, _ = shown(sent, lambda _: 0.05)
    assert drawn[0].body is drawn[-1].body is None
    assert np.abs(joints_of(drawn)[85] - joints_of(sent)[30]).max() < 0.005
    assert largest_step_m(drawn) < 0.05


def test_a_repeat_without_the_body_does_not_disturb_it():
    sent = walking(1.5)
    repeated = [each for packet in sent for each in (replace(packet, body=None), packet)]
    once, twice = (joints_of(list(shown(each, lambda _: 0.05, 0.5))[1]) for each in (sent, repeated))
    assert twice == pytest.approx(once, abs=1e-3)


def test_all_peers_share_one_step_and_those_past_the_limit_still_move(monkeypatch):
    batches, step = [], Predictor.step
    monkeypatch.setattr(
        Predictor, "step", lambda self, frames, leads: batches.append(len(frames)) or step(self, frames, leads)
    )
    bodies = Bodies(predicted=3)
    for packet in walking(1.5):
        drawn = bodies.at(packet.time_s + 0.2, {n: Arrival(packet, [packet], USUAL_SKELETON) for n in range(4)})
    assert batches == [3] * 45
    assert error_m([drawn[2]], [packet.time_s + 0.2]) < 0.1
    assert error_m([drawn[3]], [packet.time_s]) < 0.05


def test_any_packets_give_a_finite_pose():
    random = np.random.default_rng(0)
    sizes = random.choice([FACE_PACKET_BYTES, BODY_PACKET_BYTES], 100, p=[0.2, 0.8])
    sent = [replace(unpack(random.bytes(size)), time_s=1 + n / 50) for n, size in enumerate(sizes)]
    _, drawn, _ = shown(sent, lambda _: random.uniform(-0.9, 0.9), 0, 5)
    assert np.isfinite(joints_of(drawn)).all()


@pytest.mark.slow
def test_a_body_crosses_a_real_call_and_is_predicted_by_the_chosen_backbone(monkeypatch):
    (other,) = set(BACKBONES) - {BEST["prediction"]}
    (sent, *_), quiet, loaded = sitting(1), Manner(voice=False, model=other), set()
    monkeypatch.setattr(conventions, "load_graph", lambda name, folder: loaded.add(name) or load_graph(name))
    with (
        Host(Hosting(address="127.0.0.1", port=0)) as host,
        Call(host, source="demo", manner=quiet) as sender,
        Call(host.invite, source=None, manner=quiet) as guest,
    ):
        sender.drive.posture = sent.head, sent.body
        sender.enter()

        def arrived():
            drawn = [seat.presence for seat in guest.room().others if seat.presence.body]
            return drawn and np.abs(joints_of(drawn) - joints_of([sent])).max() < 0.005

        wait_for(arrived, "the body", 60, step_s=0.03)
        assert guest.measures.report()["peers"][0]["bodies"] > 0
        assert loaded == {f"motion_prediction_{other}"}
        with pytest.raises(VisavisError, match="one of rnn, transformer"):
            Call(host.invite, source=None, manner=Manner(model="lstm"))
