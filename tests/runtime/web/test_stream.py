"""The coding of landmarks, the video's rate, and its pacing over a simulated link."""

import json
import shutil
import subprocess
from collections import deque

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.calls import AVATAR
from visavis.models.face.arkit import ArkitMap
from visavis.models.face.solver import FaceSolver
from visavis.runtime.web import protocol as p
from visavis.runtime.web.devices import steadied
from visavis.runtime.web.files import PAGE
from visavis.runtime.web.landmarks import LandmarkDecoder, motion_modes
from visavis.runtime.web.stream import MOST_BIT_RATE, StreamEncoder, StreamPacer, stream_size
from visavis.scene.face.arkit import ARKIT_NAMES
from visavis.scene.observation import Observation

ENCODING = """import { LandmarkEncoder } from "./face.js"; import { readFileSync } from "node:fs";
const [modes, first, ...rest] = JSON.parse(readFileSync(0)).map((each) => Float32Array.from(each));
const encoder = new LandmarkEncoder(modes);
console.log(JSON.stringify([encoder.whole(first), ...rest.map((each) => encoder.update(each))].map((b) => [...b])));"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js, which `scripts/test.py --with-servers` sets up")
def test_the_page_s_coding_keeps_jaw_lids_and_head(data, tmp_path):
    faces = np.load(data / "faces/liveportrait_d6.npy")[:200].astype(np.float32)
    shutil.copytree(PAGE, tmp_path, dirs_exist_ok=True)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    given = json.dumps([each.ravel().tolist() for each in (motion_modes(), *faces)]).encode()
    command = "node", "--input-type=module", "-e", ENCODING
    first, *rest = map(bytes, json.loads(subprocess.check_output(command, input=given, cwd=tmp_path)))
    decoder = LandmarkDecoder()
    decoded = [decoder.whole(first), *map(decoder.update, rest)]
    assert set(map(len, rest)) == {90} and np.abs(decoded - faces)[..., :2].mean() < 0.6

    def curves(frames):
        solver, shapes = FaceSolver(AVATAR), [ARKIT_NAMES.index(name) for name in ("jawOpen", "eyeBlinkLeft")]
        solved = [solver.solve(Observation(n / 30, (480, 480), each)) for n, each in enumerate(frames)]
        weights = ArkitMap(AVATAR).weights
        return np.transpose([[*weights(each.face)[shapes], *each.head.rotation[:2, 2]] for each in solved])

    assert min(np.corrcoef(*pair)[0, 1] for pair in zip(curves(faces), curves(decoded), strict=True)) > 0.98


@given(st.floats(0.001, 99))
def test_any_shape_of_page_costs_the_same(aspect):
    width, height = stream_size(aspect)
    assert width % 2 == height % 2 == 0 and width * height == pytest.approx(960 * 540, rel=0.01)


def test_a_shared_screen_keeps_a_full_stop_and_a_faint_highlight_but_not_its_codec_s_noise():
    held = np.full((70, 100, 3), 245, np.uint8)
    new = (held + np.random.default_rng(0).integers(-6, 7, held.shape)).astype(np.uint8)
    assert (steadied(held, new) == held).all()
    new[68:, 98:], new[:16, :32] = 60, 235
    changed = (steadied(held, new) != held).any(2)
    assert changed[68:, 98:].all() and changed[:16, :32].all() and not changed[16:64].any()


@pytest.mark.slow
@pytest.mark.parametrize("codec", ["h264", "vp8"])
def test_the_video_follows_its_bit_rate_with_few_key_frames(codec):
    scene = cv2.resize(np.random.default_rng(0).integers(256, size=(30, 60, 3), dtype=np.uint8), (1200, 360))
    encoder, kinds = StreamEncoder(codec, (640, 360)), b""
    for bit_rate in (MOST_BIT_RATE, 150_000, MOST_BIT_RATE):
        sent = [encoder.encode(scene[:, 3 * n : 3 * n + 640].copy(), bytes(4), bit_rate) for n in range(90)]
        kinds += b"".join(each[:1] for each in sent)
        assert 0.4 * bit_rate < 8 * sum(map(len, sent[30:])) / 2 < 1.1 * bit_rate
    assert kinds.startswith(p.KEY_PICTURE) and kinds.count(p.KEY_PICTURE) == {"h264": 1, "vp8": 3}[codec]


def simulated(capacity, stalls=0.0):
    """The delay and bits of each picture in the last half of a minute, 50 ms away. A stall holds all for 150 ms."""
    pacer, rng, acknowledgements, free_s, arrived_s, sent = StreamPacer(), np.random.default_rng(0), deque(), 0, 0, []
    for now_s in np.arange(1, 61, 1 / 30).tolist():
        while acknowledgements and acknowledgements[0][1] <= now_s:
            pacer.seen(*acknowledgements.popleft())
        if bit_rate := pacer.budget(now_s):
            pacer.sent(stamp := p.stamp_of(now_s), (bits := bit_rate / 30) / 8, now_s)
            free_s = max(free_s, now_s) + bits / capacity(now_s)
            arrived_s = max(arrived_s, free_s + 0.05 + 0.15 * (rng.random() < stalls))
            acknowledgements.append((stamp, arrived_s + 0.05 + 0.04 * rng.random()))
            sent += [(arrived_s - now_s, bits)] * (now_s > 31)
    return np.transpose(sent)


def test_a_narrow_link_is_filled_and_no_delay_builds_up():
    delays_s, bits = simulated(lambda _: 200_000)
    assert len(bits) > 0.95 * 900 and bits.sum() / 30 > 150_000
    assert np.median(delays_s) < 0.15 and delays_s.max() < 0.4


def test_the_rate_comes_back_and_loss_alone_does_not_lower_it():
    for _, bits in (simulated(lambda now_s: 100_000 if now_s < 10 else 2e6), simulated(lambda _: 2e6, stalls=0.04)):
        assert bits.sum() / 30 > 0.9 * MOST_BIT_RATE
