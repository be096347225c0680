"""Real `visavis --xr` processes against a real Monado, with a scripted head and hands."""

import json
from contextlib import closing

import cv2
import pytest
from callbed.network import Network, wait_for
from callbed.programs import Program, screen
from xrbed import meeting, stereo
from xrbed.monado import Monado, lacking

pytestmark = [pytest.mark.slow, pytest.mark.skipif(bool(reason := lacking()), reason=reason)]


@pytest.fixture
def network(tmp_path):
    with Network(tmp_path) as network:
        yield network
    assert not [log.name for log in tmp_path.glob("*.log") if "Traceback" in log.read_text(errors="replace")]


def test_both_eyes_show_the_avatar_with_the_right_disparity_and_colour(network):
    seen = stereo.measure(network)
    assert seen.expected_px > 25
    assert seen.disparity_px == pytest.approx(seen.expected_px, abs=1)
    assert abs(seen.rise_px) < 0.5 and seen.colour_error < 6


def test_a_desktop_peer_gets_the_body_and_the_ink_and_both_outlive_the_runtime(network):
    got = meeting.hold(network)
    assert got.head_error_mm < 3 and got.turn_error_deg < 0.5 and got.wrist_error_mm < 15
    assert got.stroke_error_mm < 3 and got.carried_error_mm < 3 and got.strokes == 2


def test_a_window_shows_an_eye_and_breaks_no_rule_of_openxr(network, tmp_path):
    machine = network.machine()
    monado = Monado(machine)
    monado.environment |= screen(machine) | {"XR_ENABLE_API_LAYERS": "XR_APILAYER_LUNARG_core_validation"}
    out, stats = tmp_path / "eye.png", tmp_path / "stats.json"

    def shows_sky(picture):
        return ((picture[..., 2] > picture[..., 0] + 25.0) & (picture[..., 1] > 90)).mean(axis=1).max() * picture.shape[
            1
        ] > 190

    with closing(monado.serve()):
        options = "valid", "--xr", "--size", "200x160", "--out", out, "--stats", stats  # lee's shirt passes for sky
        program = Program(monado, "drive", "visavis.runtime", "drive", *options)
        program.hears("In VR")
        wait_for(lambda: shows_sky(monado.screenshot()), "the sky in the window", step_s=0.3)
        assert program.finish() == 0
    assert "Core Validation" in program.said and "VALID_ERROR" not in program.said
    assert shows_sky(cv2.imread(str(out))[..., ::-1])
    assert json.loads(stats.read_text())["packet_bytes"] > 48
