"""The decoder's texture branch in OpenGL: `features @ tile_mix @ tile_basis`, for a batch of faces, in two passes."""

from collections.abc import Sequence

import numpy as np
from OpenGL import GL

from ...scene.avatar import DETAIL_SIZE, TILE_SIZE, TILES_PER_SIDE, Look
from ...scene.storage.avatar_file import SIZE_LIMITS
from ..gl.cards import BOX_VERTEX
from ..gl.objects import QUAD, Mesh, Program, Resource, release_all
from ..gl.tables import Drawable, FrameData, Layers, Table
from .lod import COARSEST

_BAND = -(-SIZE_LIMITS["modes"] // 4)  # the rows of mixes that a face takes: a column a tile, and four modes a texel
_NO_CHANGE = (128 / 255,) * 4
_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])

_MIX_FRAGMENT = """
uniform samplerBuffer frame_data, tile_mix;
uniform vec3 sizes;  // the tiles; the modes and the features, in fours
uniform vec2 starts;  // of the features in the frame_data, and of this face's band
out vec4 mixes;
void main() {
    ivec3 size = ivec3(sizes);
    int at = (int(gl_FragCoord.y) - int(starts.y)) * size.x + int(gl_FragCoord.x), stride = size.x * size.y;
    mixes = vec4(0.0);
    for (int four = 0; four < size.z; four++) {
        vec4 features = texelFetch(frame_data, int(starts.x) + four);
        for (int i = 0; i < 4; i++) mixes += features[i] * texelFetch(tile_mix, at + (4 * four + i) * stride);
    }
}
"""
_TILE_VERTEX = """
layout(location = 0) in vec3 corner;  // its place in the atlas, and its tile
flat out int tile;
void main() {
    gl_Position = vec4(2.0 * corner.xy - 1.0, 0.0, 1.0);
    tile = int(corner.z);
}
"""
_TILE_FRAGMENT = """
flat in int tile;
uniform sampler2D mixes;
uniform sampler2DArray tile_basis;  // a layer a tile, with its modes one under another
uniform vec4 job;  // the face's band, its modes in fours, the mipmap level, and a tile's side there
out vec4 colour;
void main() {
    ivec4 whole = ivec4(job);
    ivec2 texel = ivec2(gl_FragCoord.xy) & (whole.w - 1);
    colour = vec4(128.0 / 255.0);
    for (int four = 0; four < whole.y; four++) {
        vec4 shown = texelFetch(mixes, ivec2(tile, whole.x + four), 0);
        for (int i = 0; i < 4; i++) {
            ivec3 at = ivec3(texel.x, texel.y + (4 * four + i) * whole.w, tile);
            colour += shown[i] * (texelFetch(tile_basis, at, whole.z) - 128.0 / 255.0);
        }
    }
}
"""


class Detail(Resource):
    """One look's texture weights on the GPU, and its detail texture at each level. Creating it unbinds the target."""

    def __init__(self, look: Look) -> None:
        tiles, modes, _ = look.decoder["tile_basis"].shape
        mix = look.decoder["tile_mix"].astype(np.float16).reshape(-1, tiles, modes)
        mix = np.pad(mix, ((0, -len(mix) % 4), (0, 0), (0, -modes % 4)))
        basis = np.pad(look.decoder["tile_basis"].astype(np.int8), ((0, 0), (0, -modes % 4), (0, 0)))
        self.sizes = tiles, basis.shape[1] // 4, len(mix) // 4
        self.tile_mix = Table(mix.reshape(len(mix), tiles, -1, 4).swapaxes(1, 2))
        self.tile_basis = Layers((basis.view(np.uint8) ^ 128).reshape(tiles, -1, TILE_SIZE, 3), COARSEST)
        corners = (np.stack(np.divmod(look.tiles, TILES_PER_SIDE)[::-1], axis=1)[:, None] + _CORNERS) / TILES_PER_SIDE
        numbers = np.arange(tiles)
        self.squares = Mesh(QUAD + 4 * numbers[:, None, None], np.c_[corners.reshape(-1, 2), numbers.repeat(4)])
        self.levels = [Drawable((DETAIL_SIZE >> level,) * 2, _NO_CHANGE) for level in range(COARSEST + 1)]


Face = tuple[Detail, np.ndarray, int]  # with its features, and the level to decode it at


class DetailDecoder(Resource):
    borrowed = ("_frame_data",)

    def __init__(self, frame_data: FrameData) -> None:
        self._mixing, self._tiling = Program(BOX_VERTEX, _MIX_FRAGMENT), Program(_TILE_VERTEX, _TILE_FRAGMENT)
        self._frame_data, self._square = frame_data, Mesh(QUAD, _CORNERS)
        self._mixes: Drawable | None = None

    def decode(self, faces: Sequence[Face]) -> None:
        """Render each face's detail texture. It changes the current target."""
        frame_data, height = self._frame_data, _BAND * len(faces)
        starts = [frame_data.add(features) for _, features, _ in faces]
        frame_data.send()
        if not self._mixes or self._mixes.size[1] < height:
            release_all(self._mixes)
            self._mixes = Drawable((TILES_PER_SIDE**2, height), floats=True)
        self._mixes.begin()
        self._mixing.use(frame_data=frame_data, box=(-1.0, -1.0, 1.0, 1.0))
        for band, start, (detail, _, _) in zip(range(0, height, _BAND), starts, faces, strict=True):
            GL.glViewport(0, band, *detail.sizes[:2])
            self._mixing.use(tile_mix=detail.tile_mix, sizes=detail.sizes, starts=(start, band))
            self._square.draw()
        self._tiling.use(mixes=self._mixes)
        for band, (detail, _, level) in zip(range(0, height, _BAND), faces, strict=True):
            detail.levels[level].begin()
            self._tiling.use(tile_basis=detail.tile_basis, job=(band, detail.sizes[1], level, TILE_SIZE >> level))
            detail.squares.draw()
