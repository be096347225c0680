"""Clocks, jitter buffers and pacing, on simulated networks."""

from itertools import pairwise

import numpy as np
import pytest
from callbed.scripted import babble
from hypothesis import given
from hypothesis import strategies as st
from visavis.capture.audio.blocks import BLOCK, BLOCK_S
from visavis.runtime.call.call import introduce
from visavis.runtime.net.messages import Member
from visavis.runtime.net.peer import FaceBuffer, Peer, write_face
from visavis.runtime.net.timing import SLEW, Loss, RateLimiter, RoomClock
from visavis.runtime.net.voice import VoiceBuffer, VoiceEncoder, write_voice
from visavis.scene.pose import RigidPose
from visavis.scene.presence import LATENT_LIMIT, LATENT_SIZE, Presence, pack

seeds = st.integers(0, 2**32)
SPEECH = babble(2).reshape(-1, BLOCK)


def face(time_s, value=None):
    value = np.sin(4 * time_s) if value is None else value
    return Presence(time_s, np.full(LATENT_SIZE, value, np.float32), RigidPose(np.eye(3), np.array([0, 0, -0.7])))


@pytest.fixture(scope="module")
def opus():
    encoder = VoiceEncoder()
    return [encoder.encode(block, 0.1) for block in SPEECH]


def simulate(opus, transit_s, seconds, start_s=100.0):
    """Each 20 ms: the time, the face shown, and when the voice played was captured. A lost packet has no transit."""
    peer, sent = Peer(Member(1, introduce("a", b"a"))), []
    for n in range(30 * seconds):
        sent.append((start_s + n / 30, peer.take_face, write_face(n, 0, pack(face(start_s + n / 30)))))
    for n in range(50 * seconds):
        sent.append((start_s + (n + 1) / 50, peer.take_voice, write_voice(start_s + n / 50, opus[n % len(opus)])))
    arrivals = [(at + lag, *rest) for at, *rest in sent if (lag := transit_s(at - start_s)) is not None]
    arrivals.sort(key=lambda each: -each[0])
    for now_s in start_s + np.arange(50 * seconds) / 50:
        while arrivals and arrivals[-1][0] <= now_s:
            arrived_s, take, data = arrivals.pop()
            take(data, arrived_s)
        peer.sound(now_s, 0)
        yield now_s - start_s, peer.face(now_s)[0], peer.voice.played_s


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("start_s", [100.0, 2**32 / 1000 - 10])
def test_on_a_bad_path_the_face_stays_true_and_in_time_with_the_voice(opus, seed, start_s):
    random = np.random.default_rng(seed)
    steps = list(simulate(opus, lambda _: None if random.random() < 0.1 else random.uniform(0.03, 0.07), 20, start_s))[
        100:
    ]
    shown_s = np.array([presence.time_s for _, presence, _ in steps])
    assert (np.diff(shown_s) > 0).all()
    assert (np.array([step[0] for step in steps]) + start_s - shown_s).max() < 0.14
    assert np.percentile([abs(presence.face[0] - np.sin(4 * presence.time_s)) for _, presence, _ in steps], 99) < 0.1
    apart_s = [abs(presence.time_s - played_s) for _, presence, played_s in steps if played_s]
    assert len(apart_s) > 0.85 * len(steps)
    assert max(apart_s) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize(
    "trouble", [lambda t: 0.25, lambda t: None, lambda t: 7.01 - t], ids=["queue", "outage", "stall"]
)
def test_delay_returns_to_where_it_was_after_trouble(opus, trouble):
    steps = list(simulate(opus, lambda t: trouble(t) if 5 < t < 7 else 0.01, 22))
    before_s, after_s = (100 + now_s - presence.time_s for now_s, presence, _ in (steps[200], steps[-5]))
    assert after_s == pytest.approx(before_s, abs=0.002)
    assert all(played_s for _, _, played_s in steps[-100:-5])


@given(st.permutations(range(8)))
def test_faces_are_interpolated_whatever_their_order_of_arrival(order):
    buffer = FaceBuffer()
    assert [buffer.add(face(n / 32, n / 4)) for n in [*order, order[0]]] == [True] * 8 + [False]
    assert [buffer.at(n / 64).face[0] for n in range(15)] == pytest.approx([n / 8 for n in range(15)])


def test_a_face_without_news_coasts_then_rests_and_comes_back_gently():
    buffer = FaceBuffer()
    for n in range(3):
        buffer.add(face(n / 30, 1 + n / 10))
    coasting = [buffer.at(2 / 30 + beyond_s).face[0] for beyond_s in np.arange(0, 0.2, 0.02)]
    assert all(1.2 <= a + 1e-6 < b <= 1.35 for a, b in pairwise(coasting))
    assert buffer.at(2).face[0] == 0
    buffer.add(face(2, LATENT_LIMIT))
    buffer.add(face(2.2, LATENT_LIMIT))
    assert 0 < buffer.at(2.02).face[0] < 1 < buffer.at(2.1001).face[0] == LATENT_LIMIT


def test_a_lost_frame_of_voice_is_rebuilt_from_the_next(opus):
    def played(lost, ahead):
        buffer, blocks = VoiceBuffer(), []
        for n in range(len(opus) + ahead):
            if n < len(opus) and n not in lost:
                buffer.add(n * BLOCK_S, opus[n])
            blocks.append(buffer.pull((n - ahead) * BLOCK_S))
        return np.array(blocks[ahead:], float)

    lost = list(range(15, 95, 8))
    whole, rebuilt, guessed = played([], 1)[lost], played(lost, 1)[lost], played(lost, 0)[lost]
    assert guessed.std() > 0.3 * whole.std()
    assert (rebuilt - whole).std() < 0.8 * (guessed - whole).std()


@given(seeds, st.floats(-1e6, 1e6), st.floats(-1e-4, 1e-4))
def test_the_clock_follows_the_hosts_through_queues_and_drift_without_a_step(seed, offset_s, drift):
    random, clock, readings = np.random.default_rng(seed), RoomClock(), []
    for sent_s in range(200):
        out_s, back_s = 0.03 + random.exponential(0.01, 2)
        clock.exchange(sent_s, offset_s + (sent_s + out_s) * (1 + drift), sent_s + out_s + back_s)
        readings.append(clock.room_s(0))
    assert clock.room_s(200) == pytest.approx(offset_s + 200 * (1 + drift), abs=0.008, rel=0)
    assert np.abs(np.diff(readings[4:])).max() < 1.2 * SLEW


def test_the_clock_jumps_after_the_machine_has_slept():
    clock = RoomClock()
    for sent_s in range(10):
        clock.exchange(sent_s, sent_s + 0.001, sent_s + 0.002)
    clock.exchange(10, 30.01, 10.02)
    assert clock.room_s(11) == pytest.approx(31)


@given(seeds, st.sampled_from([0, 0.1, 0.3]))
def test_loss_is_counted_across_reordering_and_wrapping(seed, share):
    random, loss = np.random.default_rng(seed), Loss()
    arrived = [n for n in range(65000, 65700) if random.random() >= share]
    for n in sorted(arrived, key=lambda n: n + random.uniform(0, 3)):
        loss.add(n % 2**16)
    assert loss.share == 1 - sum(n > arrived[-1] - Loss.SPAN for n in arrived) / Loss.SPAN


@pytest.mark.slow
@given(st.lists(st.floats(0, 0.3), max_size=200))
def test_an_allowance_never_passes_more_than_its_rate_and_burst(gaps_s):
    allowance, times_s = RateLimiter(5, 3), np.cumsum([0, *gaps_s])
    assert 1 <= sum(allowance.spend(time_s) for time_s in times_s) <= 3 + 5 * times_s[-1] + 1e-6
