"""A recording takes the window's picture of the people, unless that holds anything private."""

import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from support.gltf import pyramid
from visavis.runtime import Stage, View, open_avatar
from visavis.runtime.ink.layer import InkLayer
from visavis.runtime.ink.page import Page
from visavis.runtime.ink.pen import Pen
from visavis.runtime.moment import Exhibit, Room, Seat, at_rest
from visavis.scene.gltf.model import read_model
from visavis.scene.ink.stroke import BOARD, ROOM, Stroke, on_head
from visavis.scene.pose import RigidPose
from visavis.scene.storage.recording import Person

pytestmark = pytest.mark.slow

VIDEO, GALLERY, KEY = (320, 180), View(), "0000000100000001"
GUEST = Seat(2, "Guest", Person("Guest", open_avatar().look, (640, 480)), at_rest(0), recordable=True)
ROOM_OF_TWO = Room(0, (GUEST,), Seat(1, "Me", None, at_rest(0)), taken_s=1)


def line(anchor):
    return Stroke(np.array([[-0.1, 0, 0.12], [0.1, 0, 0.12]]), np.full(2, 0.03), (255, 0, 255, 255), anchor=anchor)


def pictures(page, room=ROOM_OF_TWO, view=GALLERY, size=VIDEO, recorded=None):
    """The window's, the recording's, what that would be with no window, and whether it drew the people itself."""
    with (
        closing(Stage(InkLayer(page, Pen(page)), headless=True)) as window,
        closing(Stage(InkLayer(page))) as video,
        closing(Stage(InkLayer(page))) as alone,
    ):
        if not window.canvas.software:
            pytest.skip("a GPU draws the people again")
        video.lender, recorded = window, (recorded or room).as_recorded()
        seen = window.picture(room, view, size, False)
        kept, wanted = (stage.picture(recorded, view, VIDEO, False) for stage in (video, alone))
        return seen, kept, wanted, bool(video.viewports)


@pytest.mark.parametrize("layout", ["gallery", "speaker", "table"])
def test_the_people_are_drawn_once(layout):
    seen, kept, _, drew = pictures(Page(), view=View(layout=layout))
    assert not drew and np.array_equal(kept, seen)


def test_a_window_of_another_size_is_fitted_unless_it_is_far_too_small():
    seen, kept, _, drew = pictures(Page(), size=(640, 360))  # tags and margins keep their pixels, so it is no redrawing
    assert not drew and np.abs(kept - seen.reshape(180, 2, 320, 2, 3).mean((1, 3))).max() < 2
    assert pictures(Page(), size=(160, 90))[3]


def test_a_private_slide_and_its_ink_stay_out_while_the_people_are_lent():
    (page := Page()).board.present("slide", np.full((90, 160, 3), (255, 0, 255), np.uint8), keep=False)
    page.board.turn_to(BOARD)
    page.show({KEY + "-": line(BOARD)})
    for sheet in (BOARD, "slide"):
        page.board.turn_to(sheet)
        seen, kept, wanted, drew = pictures(page)
        assert not drew and np.array_equal(kept, wanted) and not np.array_equal(kept, seen)


@pytest.mark.parametrize("private", ["person", "since the window drew", "air", "head", "draft", "withheld", "model"])
def test_nothing_private_is_lent(private, tmp_path):
    page, room, out = Page(), ROOM_OF_TWO, replace(ROOM_OF_TWO, others=(replace(GUEST, recordable=False),))
    recorded = replace(out, taken_s=2) if private == "since the window drew" else None
    if private == "person":
        room = out
    elif private in ("air", "head"):
        page.show({KEY + "-": line(ROOM if private == "air" else on_head("Guest"))})
    elif private == "draft":
        page.draft({KEY + "-": line(ROOM)})
    elif private == "withheld":
        page.credit(edits := {KEY: line(ROOM)}, 3)
        page.show(edits)
        page.withhold({3})
    elif private == "model":
        (path := tmp_path / "pyramid.gltf").write_text(json.dumps(pyramid()))
        room = replace(room, exhibit=Exhibit(read_model(path), RigidPose.identity(), recordable=False))
    seen, kept, wanted, drew = pictures(page, room, recorded=recorded)
    assert drew and np.array_equal(kept, wanted) and not np.array_equal(kept, seen)
