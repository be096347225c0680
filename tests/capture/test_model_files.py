"""The pinned model files. Downloads come from a server on loopback."""

import hashlib
import json
import sys
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import platformdirs
import pytest
from visavis.capture.tracking.model_files import MODEL_FILES, ModelFile, model_path, model_status
from visavis.scene.errors import VisavisError

pytestmark = pytest.mark.newest
WEIGHTS = b"weights"


@pytest.fixture
def model(tmp_path, monkeypatch, tls):
    if sys.platform != "linux":
        pytest.skip("only on Linux can a test add a certificate to the system's")
    monkeypatch.setenv("SSL_CERT_FILE", str(tls[1]))  # where OpenSSL looks for the system's certificates
    monkeypatch.delenv("VISAVIS_MODELS", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    (tmp_path / "served").write_bytes(WEIGHTS)

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path != "/hang-up":
                super().do_GET()

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        server.socket = tls[0].wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}/served"
        yield ModelFile("net.tflite", hashlib.sha256(WEIGHTS).hexdigest(), url)
        server.shutdown()


def test_the_pins_are_the_published_ones(data):
    pins = json.loads((data / "models/pins.json").read_text())
    for model in MODEL_FILES:
        assert pins[model.name] == {"sha256": model.sha256, "url": model.url}


def test_a_model_is_downloaded_once_with_notice_and_again_if_it_rots(model, capsys):
    assert model_status(model)[1] == "missing"
    assert capsys.readouterr().err == ""
    assert model_path(model).read_bytes() == WEIGHTS
    assert "Downloading net.tflite from 127.0.0.1" in capsys.readouterr().err
    model_path(model).write_bytes(b"rot")
    assert capsys.readouterr().err == ""
    assert "damaged" in model_status(model)[1]
    assert model_path(model).read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("path", "cause"), [("served", "other than the pinned"), ("gone", "404"), ("hang-up", "no working connection")]
)
def test_a_failed_download_says_why_and_keeps_nothing(model, tmp_path, path, cause):
    (tmp_path / "served").write_bytes(b"a hotel's login page")
    with pytest.raises(VisavisError, match=f"net.tflite: cannot download: .*{cause}.*\n.*VISAVIS_MODELS"):
        model_path(replace(model, url=model.url.replace("served", path)))
    assert not list((tmp_path / "cache/models").iterdir())


def test_a_server_that_the_system_does_not_trust_is_named(model, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(VisavisError, match=r"does not trust the certificate of 127\.0\.0\.1"):
        model_path(model)


def test_a_named_folder_is_checked_and_never_filled(model, tmp_path, monkeypatch):
    monkeypatch.setenv("VISAVIS_MODELS", str(tmp_path))
    with pytest.raises(VisavisError, match=r"net\.tflite: missing"):
        model_path(model)
    (tmp_path / model.name).write_bytes(b"another version")
    with pytest.raises(VisavisError, match="not the pinned version"):
        model_path(model)
    (tmp_path / model.name).write_bytes(WEIGHTS)
    assert model_path(model) == tmp_path / model.name
