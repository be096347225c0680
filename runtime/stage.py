"""Turns presences into a picture: frames each person, decodes their face for that view, and draws it."""

from collections.abc import Callable

import cv2
import numpy as np

from ..render.avatar import BACKGROUND, avatar_program
from ..render.backdrop import Backdrop
from ..render.canvas import Canvas
from ..render.context import make_headless_current
from ..render.floor import Floor
from ..render.gl import Program
from ..scene.camera import Camera
from ..scene.character.value import Character
from ..scene.errors import VisavisError
from ..scene.pose import RigidPose
from ..scene.presence import Presence
from ..scene.recording import Person
from .actor import Actor, EnrolledActor, RiggedActor
from .background import open_background, straightened
from .framing import mirrored, tiles
from .moment import Presences
from .options import MAX_SIDE, TRANSPARENT, Size, View
from .placing import Placed, Placing
from .props import Prop, Shot
from .room import Room, picture_size
from .room_stage import RoomStage
from .stats import Stats


class Stage:
    """Draws people side by side, or a call's room, offscreen, in the calling thread's OpenGL context."""

    def __init__(self, stats: Stats | None = None, make_current: Callable[[], None] = lambda: None) -> None:
        self._make_current = make_current
        make_current()
        self.canvas = Canvas()
        self._stats = stats or Stats()
        self._actors: dict[Person, Actor] = {}
        self._program: Program | None = None
        self._room: RoomStage | None = None
        self._floor: Floor | None = None
        self._background: str | None = None
        self._colour: tuple[float, ...] = BACKGROUND
        self._backdrop: Backdrop | None = None
        self._placing = Placing()
        self.props: list[Prop] = []
        self.shots: list[Shot] = []  # of the last picture

    @staticmethod
    def headless(stats: Stats | None = None) -> "Stage":
        """A stage that needs no window or screen."""
        return Stage(stats, make_headless_current)

    def picture(
        self, scene: Presences | Room, view: View | None = None, size: Size | None = None, smooth: bool = True
    ) -> np.ndarray:
        """Draw, and return the (height, width, 3) uint8 RGB picture; on a transparent background, RGBA."""
        view = view or View()
        self.draw(scene, view, size or picture_size(scene, view), smooth)
        return self.read(view.background == TRANSPARENT)

    def read(self, alpha: bool = False) -> np.ndarray:
        """The last picture."""
        with self._stats.timing("read"):
            # Flipping back undoes a negative stride, for which OpenCV would make a slow copy.
            flipped = self.canvas.target.read()[::-1]
            return cv2.flip(straightened(flipped) if alpha else cv2.cvtColor(flipped, cv2.COLOR_RGBA2RGB), 0)

    def draw(self, scene: Presences | Room, view: View, size: Size, smooth: bool) -> None:
        """Draw into `canvas`, with multisampling if `smooth`, and else with the cheaper smooth outline."""
        if max(size) > MAX_SIDE:
            raise VisavisError(f"cannot draw at {size[0]}x{size[1]}: over {MAX_SIDE} pixels a side; give a --size")
        self._make_current()  # a window may have had the thread since the last picture
        presences, own = (scene.presences, scene.own.person) if isinstance(scene, Room) else (scene, None)
        self._keep_actors({*presences, own})
        if isinstance(scene, Room) and not view.tiled:
            self.shots = [self._room_stage().draw(scene, view, size, smooth, self.props)]
        else:
            self._draw_tiles(presences, view, size, smooth)

    def placed(self, scene: Presences | Room, wearer: Person | None = None) -> list[Placed]:
        """For a viewer who is in the scene and draws it part by part: everyone at life size, on one floor."""
        everyone = self._placing.placed(scene)
        self._keep_actors({wearer, *(each.person for each in everyone)})
        return everyone

    def draw_person(
        self,
        person: Person | None,
        presence: Presence,
        camera: Camera,
        head: bool = True,
        sampled: bool = True,
        coarse: bool = False,
    ) -> None:
        """Draw into the current target. `camera` is in the presence's frame."""
        if head and coarse and person:
            self._actor(person).draw_coarse(presence, camera)
        elif head:
            self._room_stage().draw_person(person, presence, camera, "avatar", sampled)
        elif person:
            self._actor(person).draw_headless(presence, camera)

    def close(self) -> None:
        """Free what the stage holds on the GPU."""
        self._make_current()
        while self._actors:
            self._actors.popitem()[1].release()
        for part in (self._room, self._program, self._floor, self._backdrop):
            if part:
                part.release()
        self._room = self._program = self._floor = self._backdrop = self._background = None
        self._colour = BACKGROUND
        self.canvas.release()

    def _keep_actors(self, people: set[Person | None]) -> None:
        for person in self._actors.keys() - people:
            self._actors.pop(person).release()

    def _room_stage(self) -> RoomStage:
        self._room = self._room or RoomStage(self.canvas, self._actor, self._stats)
        return self._room

    def _actor(self, person: Person) -> Actor:
        if person not in self._actors:
            self._program = self._program or avatar_program()
            self._actors[person] = (
                RiggedActor(look) if isinstance(look := person.look, Character) else EnrolledActor(look, self._program)
            )
        return self._actors[person]

    def _put_behind(self, name: str | None) -> None:
        if name != self._background:
            behind, self._background = open_background(name) if name else BACKGROUND, name
            if self._backdrop:
                self._backdrop.release()
            self._colour, self._backdrop = (
                (behind, None) if isinstance(behind, tuple) else (BACKGROUND, Backdrop(behind))
            )

    def _draw_tiles(self, presences: Presences, view: View, size: Size, smooth: bool) -> None:
        self._put_behind(view.background)
        smooth |= view.background == TRANSPARENT  # only multisampling gives an edge its alpha
        actors, decoded = {person: self._actor(person) for person in presences}, []
        flipped, self.shots = view.mirror and view.show != "texture", []
        with self._stats.timing("decode"):
            for (person, presence), tile in zip(presences.items(), tiles(len(presences), size), strict=True):
                framing = actors[person].framing
                if person.on_floor:
                    camera, place = framing.camera_on_floor(presence, view, tile[2:]), RigidPose.identity()
                else:
                    camera, place = framing.camera(presence, person.source_size, view, tile[2:]), framing.place
                drawing, camera = actors[person].decoded(presence, camera), mirrored(camera) if flipped else camera
                decoded.append((person, presence, drawing, camera))
                self.shots.append(Shot(tile, camera.within(place), {person: presence.moved(place.inverse()).head}))
        with self._stats.timing("draw"), self.canvas.drawing(size, smooth, self._colour):
            if self._backdrop:
                self._backdrop.draw(self.canvas.target, self.canvas.multisampled)
            for (person, presence, drawing, camera), shot in zip(decoded, self.shots, strict=True):
                self.canvas.select(shot.tile, flipped)
                if person.on_floor and view.show != "texture" and not view.background:
                    self._floor = self._floor or Floor()
                    self._floor.draw(camera, person.look.figure.skeleton.hung(presence.whole_body(), presence.head)[1])
                drawing(camera, view.show, self.canvas.multisampled)
                for prop in self.props if view.show != "texture" else ():
                    prop.draw(shot.camera, shot.heads)
