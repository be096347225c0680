"""Reading and writing BVH."""

import itertools
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support.motion import on_rig, walk
from visavis.scene.body import bvh
from visavis.scene.body.bvh import WorldPoses, load_bvh, parse_bvh, save_bvh
from visavis.scene.body.retarget import Retargeting
from visavis.scene.errors import VisavisError

TEXT = """HIERARCHY
ROOT rig:Zoë's hips
{
  OFFSET 0.0 9.5 0.0
  CHANNELS 6 Xposition Yposition Zposition Zrotation Xrotation Yrotation
  JOINT Bip01 L Thigh
  {
    OFFSET 1.0 0.0 0.0
    CHANNELS 3 Zrotation Xrotation Yrotation
    End Site
    {
      OFFSET 0.0 -4.5 0.0
    }
  }
}
MOTION
Frames: 2
Frame Time: 0.033333
0.0 9.5 0.0 0.0 0.0 0.0 0.0 0.0 0.0
1.5 9.0 0.0 0.0 0.0 90.0 90.0 0.0 0.0
"""
FORMS = {
    "plain": TEXT.encode(),
    "byte order mark": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "CR": TEXT.replace("\n", "\r").encode(),
    "tabs": re.sub(r" (?=[-\d])", "\t", TEXT).encode(),
    "blank lines": ("\n" + TEXT.replace("\n", " \t\n\n") + "\x1a").encode(),
    "no last newline": TEXT.rstrip().encode(),
    "decimal commas": TEXT.replace(".", ",").encode(),
    "a spreadsheet's": re.sub(r" (?=[-\d])", ";", TEXT.replace(".", ",")).replace("\n", ";;\n").encode(),
    "commas between": re.sub(r"(?<=\.\d) ", ", ", TEXT).encode(),
    "braces on the line": re.sub(r"\n *\{", " {", TEXT).encode(),
    "other capitals": TEXT.replace("End Site", "END SITE")
    .replace("rotation", "ROTATION")
    .replace("s: ", "s : ")
    .encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(tmp_path, form):
    (tmp_path / "a.bvh").write_bytes(FORMS[form])
    clip = load_bvh(tmp_path / "a.bvh")
    assert [node.name for node in clip.nodes] == ["rig:Zoë's hips", "Bip01 L Thigh", None]
    assert clip.fps == 30
    assert WorldPoses(clip).place(2) == pytest.approx(np.array([[1, 5, 0], [1.5, 9, -5.5]]))


@pytest.mark.parametrize("order", ["".join(order) for order in itertools.permutations("XYZ")])
def test_rotations_in_every_order_are_read_and_written_without_a_jump(order):
    clip = parse_bvh(TEXT.replace("Zrotation Xrotation Yrotation", " ".join(f"{axis}rotation" for axis in order)))
    clip.values[:, 6:] = angles = np.array([[20, 100, -170], [400, -35, 60]])
    true = Rotation.from_euler(order, angles, degrees=True).as_matrix()
    assert clip.rotations(1) == pytest.approx(true)
    clip.values[:, 6:] += 25
    clip.set_rotations(1, true)
    assert clip.values[:, 6:] == pytest.approx(angles)


@pytest.mark.parametrize("x", [0, 1])
def test_position_channels_either_replace_an_offset_or_add_to_it(x):
    text = TEXT.replace("CHANNELS 3", "CHANNELS 4 Xposition").split("0.0 9.5 0.0 0.0")[0]
    clip = parse_bvh(f"{text}0 0 0 0 0 0 {x} 0 0 0\n0 0 0 0 0 0 {x + 0.25} 0 0 0")
    assert clip.shifts(1)[:, 0].tolist() == [1, 1.25]


def test_a_written_file_reads_back(tmp_path):
    save_bvh(tmp_path / "a.bvh", clip := on_rig(walk(), "biped", shifting=True))
    back = load_bvh(tmp_path / "a.bvh")
    assert [(n.name, n.parent, n.channels) for n in back.nodes] == [(n.name, n.parent, n.channels) for n in clip.nodes]
    assert np.array([n.offset for n in back.nodes]) == pytest.approx(np.array([n.offset for n in clip.nodes]), abs=1e-9)
    assert back.frame_s == clip.frame_s
    assert np.abs(back.values - clip.values).max() < 1e-6


def test_a_name_in_an_older_encoding_is_written_as_it_was(tmp_path):
    (tmp_path / "a.bvh").write_bytes(TEXT.encode("cp1252"))
    save_bvh(tmp_path / "b.bvh", load_bvh(tmp_path / "a.bvh"))
    assert "Zoë".encode("cp1252") in (tmp_path / "b.bvh").read_bytes()


def test_a_file_cut_anywhere_names_its_last_line():
    for length in range(len("HIERARCHY"), len(TEXT) - len(" 0.0\n")):
        line = TEXT[:length].rstrip().count("\n") + 1
        with pytest.raises(VisavisError, match=f"^line {line}: .*(cut short|Frame Time is 0)"):
            parse_bvh(TEXT[:length])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("HIERARCHY", "<html>", "line 1: not a BVH file"),
        ("OFFSET 1.0 0.0 0.0", "OFFSET 1.0 0.0", "line 9: expected a number, not 'CHANNELS'"),
        ("3 Zrotation", "3 Wrotation", "line 9: expected another channel, not 'Wrotation'"),
        ("}\nMOTION", "MOTION", "line 15: expected JOINT or End or }, not 'MOTION'"),
        ("Frames: 2", "Frames: 0", "line 17: the file has no frames"),
        ("Frames: 2", "Frames: 999999999", "line 17: .* more than the limit"),
        ("0.033333", "-1", "line 18: Frame Time is -1"),
        ("0.0 0.0\n1.5", "0.0\n1.5", "line 19: frame 1 has 8 numbers, and the skeleton has 9 channels"),
        ("1.5 9.0", "1.5 nan", "line 20: expected a number, not 'nan'"),
        ("1.5 9.0", "1.5 1.#IND", "line 20: expected a number, not '1.#IND'"),
        ("1.5 9.0", "1.5 9 9", "line 20: frame 2 has over 9 numbers"),
        ("End Site", "JOINT a { OFFSET 0 0 0 " * 200, "line 10: .* nested 100 deep"),
        ("End Site", "JOINT a { OFFSET 0 0 0 }" * 3000, "line 10: .* at most 2000 joints"),
    ],
    ids=lambda value: value[:20],
)
def test_damage_is_named_with_its_line(old, new, message):
    with pytest.raises(VisavisError, match=message):
        parse_bvh(TEXT.replace(old, new))


def test_a_huge_or_unreadable_file_is_refused(tmp_path):
    with (tmp_path / "huge.bvh").open("wb") as file:
        file.truncate(bvh.MAX_BYTES + 1)
    for name, cause in (("huge.bvh", "at most 256 MB"), ("none.bvh", "cannot read"), ("", "cannot read")):
        with pytest.raises(VisavisError, match=f"{name}: .*{cause}"):
            load_bvh(tmp_path / name)


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    save_bvh(path := tmp_path_factory.mktemp("bvh") / "a.bvh", on_rig(walk(0.1), "kinect", "along X"))
    return re.split(r"(\s+)", path.read_text())


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 10**6),
            st.sampled_from(["0", "-1e9", "1e-30", "Head", "}", "", "LeftHand", "\n"]) | st.text(max_size=3),
        ),
        max_size=4,
    )
)
def test_any_edit_gives_a_finite_motion_or_a_message(words, edits):
    edited = list(words)
    for place, word in edits:
        edited[2 * (place * 7919 % (len(words) // 2))] = word
    try:
        clip = parse_bvh("".join(edited))
        retargeting = Retargeting(clip)
    except VisavisError as error:
        assert re.match(r"line \d+: |not a humanoid", str(error))
    else:
        assert np.isfinite(retargeting.clip(retargeting.motion(clip), clip).values).all()
