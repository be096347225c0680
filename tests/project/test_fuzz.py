"""A few seeded cases of the fuzzing campaign."""

import io
import tracemalloc
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from fuzz.cases import Cases, Target
from fuzz.containers import as_chunk
from fuzz.targets import TARGETS
from support import ROOT
from support.avatar import small_arrays, small_avatar
from visavis.models.face.arkit import ArkitMap, gazes
from visavis.scene.errors import VisavisError
from visavis.scene.presence import LATENT_SIZE
from visavis.scene.storage.avatar_file import avatar_from_bytes
from visavis.scene.storage.containers import Format, load_npz, to_bytes

FOUND = ROOT / "tests/fuzz/found"  # inputs that once failed, as PARSER.CAUSE


@pytest.mark.slow
@pytest.mark.parametrize("name", TARGETS)
def test_a_changed_input_gives_a_result_or_a_refusal(name, tmp_path):
    cases = Cases(TARGETS[name], tmp_path, seed=1)
    assert [path.name for path in FOUND.glob(f"{name}.*") if cases.run(path.read_bytes())] == []
    assert [fault for _ in range(15) if (fault := cases.run_one())] == []


def test_a_fault_behind_a_checksum_is_found(tmp_path):
    def use(path):
        chunks = Format(b"", 1, "test").chunks(io.BytesIO(b"\1\0\0\0" + path.read_bytes()))
        return [1 / number for _, number, _ in chunks]

    cases = Cases(Target("case", lambda: [as_chunk(b"TEST", b"body", 1)], use), tmp_path, seed=1)
    assert any("ZeroDivisionError" in str(cases.run_one()) for _ in range(500))


@pytest.mark.slow
@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_zip_unpacks_no_further_than_it_states(method, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.npz", "w", method, compresslevel=1) as archive:
        archive.writestr("a.npy", bytes(2**24))
        archive.getinfo("a.npy").file_size = 100
    tracemalloc.start()
    try:
        with pytest.raises(VisavisError, match="damaged"):
            load_npz(path)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_an_avatar_without_eyeballs_has_a_gaze():
    assert np.isfinite(gazes(small_avatar(), np.zeros(LATENT_SIZE))).all()


def test_an_avatar_whose_lids_touch_has_weights():
    avatar = small_avatar()
    flat = replace(avatar, landmarks={**avatar.landmarks, "rest": 0 * avatar.landmarks["rest"]})
    assert np.isfinite(ArkitMap(flat).weights(np.zeros(LATENT_SIZE))).all()


@pytest.mark.parametrize("reply", [b"[]", b'{"janus": "success", "transaction": "last"}'])
def test_a_server_that_is_not_janus_is_named(reply, tmp_path):
    (tmp_path / "case").write_bytes(reply)
    with pytest.raises(VisavisError, match="Check that it runs"):
        TARGETS["janus"].use(tmp_path / "case")


def test_an_avatar_whose_landmarks_are_one_point_is_refused():
    arrays = small_arrays()
    with pytest.raises(VisavisError, match="not the size of a face"):
        avatar_from_bytes(to_bytes(arrays | {"landmarks.neutral": 0 * arrays["landmarks.neutral"]}), "a")
