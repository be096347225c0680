"""An offscreen picture that changes size on demand, is shared out in tiles, and knows what multisampling costs."""

from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median
from time import perf_counter

from OpenGL import GL

from ...scene.errors import VisavisError
from .objects import Target, renderer_name, scissor

SAMPLES = 4
MAX_SMOOTH_PIXELS = 4096 * 2304  # four samples of colour and depth already take 300 MB
SOFTWARE_RENDERERS = ("llvmpipe", "softpipe", "swiftshader", "software", "basic render")
# Half a frame at 60 Hz: a software renderer shares its cores with the tracker and the interface.
SMOOTH_BUDGET_S = 0.008
TRIAL_FRAMES = 5


def is_software() -> bool:
    return any(name in renderer_name().lower() for name in SOFTWARE_RENDERERS)


class Canvas:
    target: Target  # holds the last picture
    multisampled: bool

    def __init__(self) -> None:
        self.software = is_software()
        self._size = (0, 0)
        self._targets: dict[int, Target] = {}
        self._trials_s: list[float] = []

    @property
    def affords_smoothing(self) -> bool:
        """Whether multisampling fits in real time: always on a GPU, and by trial at this size on a CPU."""
        return not self.software or len(self._trials_s) < TRIAL_FRAMES or median(self._trials_s) < SMOOTH_BUDGET_S

    @contextmanager
    def drawing(self, size: tuple[int, int], smooth: bool, background: tuple[float, ...]) -> Iterator[None]:
        """Clear the picture at this size, and make it the target for the block's drawing."""
        if size != self._size:
            self.release()
            self._size, self._trials_s = size, []
        samples = SAMPLES if smooth and size[0] * size[1] <= MAX_SMOOTH_PIXELS else 0
        if samples not in self._targets:
            self._targets[samples] = Target(size, samples)
        self.target, self.multisampled = self._targets[samples], samples > 0
        earlier = GL.glGetError()  # a headset's runtime shares the context, and may leave an error of its own
        start_s = perf_counter()
        self.target.begin(background)
        yield
        GL.glFrontFace(GL.GL_CCW)
        if error := earlier if earlier == GL.GL_OUT_OF_MEMORY else GL.glGetError():
            cause = "out of memory; try a smaller --size" if error == GL.GL_OUT_OF_MEMORY else f"error {error:#06x}"
            raise VisavisError(f"OpenGL: {cause}")
        if self.software:
            GL.glFinish()  # until now the work is only queued, and its time would be charged to the next stage
            if smooth:
                self._trials_s = [*self._trials_s, perf_counter() - start_s][-TRIAL_FRAMES:]

    def select(self, tile: tuple[int, int, int, int], mirrored: bool, background: tuple[float, ...] = ()) -> None:
        """Set the viewport to `tile` (left, top, width and height), and clear it if a `background` is given."""
        left, top, width, height = tile
        if background:
            scissor((left, top, left + width, top + height), self._size[1])
            self.target.begin(background)
            GL.glDisable(GL.GL_SCISSOR_TEST)
        GL.glViewport(left, self._size[1] - top - height, width, height)
        GL.glFrontFace(GL.GL_CW if mirrored else GL.GL_CCW)

    def release(self) -> None:
        while self._targets:
            self._targets.popitem()[1].release()
