"""The viewer's part for headset cameras: their pictures, their crops, and the calibration's prompts."""

import cv2
import numpy as np
from imgui_bundle import imgui
from msgspec.structs import replace

from ...capture.headset.cameras import CAMERAS
from ...capture.headset.pictures import LEAST_CROP, Crop
from ...render.gl.objects import Resource
from ...render.ui.theme import ACCENT, FAINT, GOOD, WARNING
from ..inputs.headset import HeadsetInput, as_a_face
from ..session.drive import Drive
from ..session.loop import Session
from .widgets import Picture, camera_switch, floating, label, larger, radio_row, styled

_PREVIEW_PX = 256
_CORNERS = np.array([[-1, -1, 1], [1, -1, 1], [1, 1, 1], [-1, 1, 1], [-1, -1, 1], [0, -1.2, 1], [1, -1, 1]])
_SLIDERS = (
    ("Across", "x", 0, 1, "%.2f"), ("Down", "y", 0, 1, "%.2f"), ("Size", "size", LEAST_CROP, 1.5, "%.2f"),
    ("Turn", "degrees", -180, 180, "%.0f degrees"),
)  # fmt: skip
_ADVICE = ("The eye upright, nose at the left.", "The eye upright, nose at the right.", "Upright, from nose to chin.")


def cancel_calibration(drive: Drive | None) -> bool:
    """Stop any calibration under way, and return whether there was one."""
    return drive is not None and isinstance(drive.input, HeadsetInput) and drive.input.cancel_calibration()


class HeadsetPanel(Resource):
    def __init__(self) -> None:
        self._sheet, self._preview = Picture(), Picture()
        self._camera = 0

    def draw(self, session: Session, stage_width: float) -> bool:
        """Draw the headset's controls. Returns False, and draws nothing, if the input is not a headset's cameras."""
        if not isinstance(cameras := session.drive and session.drive.input, HeadsetInput):
            return False
        width = imgui.get_content_region_avail().x
        if session.camera_shown or cameras.is_demo:
            self._sheet.update(cameras.cropped, lambda: cv2.cvtColor(as_a_face(cameras.cropped), cv2.COLOR_GRAY2RGB))
            imgui.set_cursor_pos_x(imgui.get_cursor_pos_x() + 0.15 * width)
            self._sheet.show(0.7 * width)
        if not cameras.is_demo:
            session.camera_shown = camera_switch(session.camera_shown)
        for camera in cameras.names:
            if not cameras.working[camera]:
                trouble = "no picture; reconnecting" if cameras.live else "no picture"
                trouble = trouble if cameras.whole[camera] is None else "blank"
                label(f"{CAMERAS[camera].capitalize()}: {trouble}", WARNING)
        if imgui.button("Calibrate"):
            cameras.calibrate()
        imgui.same_line()
        done = all(settings.rest for settings in cameras.settings.values())
        label(*(("Calibrated", GOOD) if done else ("Not calibrated", FAINT)))
        if cameras.note:
            label(cameras.note, WARNING)
        if imgui.collapsing_header("Crop"):
            self._crop(cameras, width)
        _prompt(cameras, stage_width)
        return True

    def _crop(self, cameras: HeadsetInput, width: float) -> None:
        names = {camera: CAMERAS[camera].split()[0] for camera in cameras.names}
        self._camera = camera = radio_row(names, self._camera if self._camera in names else min(names))
        crop, settled = cameras.settings[camera].crop, False
        if (whole := cameras.whole[camera]) is not None:
            self._preview.update(preview := _outlined(whole, crop), lambda: preview)
            self._preview.show(0.7 * width * preview.shape[1] / _PREVIEW_PX)
        label(_ADVICE[camera], FAINT)
        for caption, name, low, high, form in _SLIDERS:
            moved, value = imgui.slider_float(caption, getattr(crop, name), low, high, form)
            settled |= imgui.is_item_deactivated_after_edit()
            crop = replace(crop, **{name: min(max(round(value, 3), low), high)}) if moved else crop
        flipped, flip = imgui.checkbox("Flip", crop.flip)
        imgui.same_line()
        reset = imgui.button("Reset crop")
        crop = Crop() if reset else replace(crop, flip=flip)
        if crop != cameras.settings[camera].crop:
            cameras.recrop(camera, crop)
        if settled or flipped or reset:
            cameras.save(camera)


def _outlined(picture: np.ndarray, crop: Crop) -> np.ndarray:
    """The whole picture, small and RGB, with the crop drawn as a house whose roof is its top."""
    size = [max(round(side * _PREVIEW_PX / max(picture.shape[:2])), 1) for side in picture.shape[1::-1]]
    small = cv2.resize(picture, size)
    small = small if small.ndim == 3 else cv2.cvtColor(small, cv2.COLOR_GRAY2RGB)
    outline = (_CORNERS @ crop.axes(*size).T).round().astype(np.int32)
    return cv2.polylines(small, [outline], False, [255 * level for level in ACCENT[:3]], 2, cv2.LINE_AA)


def _prompt(cameras: HeadsetInput, stage_width: float) -> None:
    calibration = cameras.calibration
    if calibration is None or (prompt := calibration.prompt) is None:
        return
    line = imgui.get_font_size()
    place = stage_width / 2, imgui.get_io().display_size.y - line
    with floating("calibration", place, (0.5, 1), min(30 * line, stage_width - line)):
        with larger(1.6):
            label(prompt.text)
        step = f"{calibration.prompts.index(prompt) + 1} of {len(calibration.prompts)}"
        with styled(plot_histogram=ACCENT):
            imgui.progress_bar(calibration.share, (-4.5 * line, 0), step)
        imgui.same_line()
        if imgui.button("Cancel"):
            cameras.cancel_calibration()
