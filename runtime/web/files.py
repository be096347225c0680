"""The files that a browser gets: the page, for anyone, and the face tracker, for guests."""

import gzip
import hashlib
import threading
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from pathlib import Path, PurePosixPath

from websockets.datastructures import Headers
from websockets.http11 import Request, Response

from ...capture.tracking.model_files import FACE_LANDMARKER, ModelFile, model_path
from .landmarks import motion_modes

PAGE = Path(__file__).with_name("page")
VERSION = "0.10.35"  # from 1.0 the library reports usage. `page/tracker.js` names it too, so that caches may keep it.
_LIBRARY = f"https://cdn.jsdelivr.net/npm/@mediapipe/tasks-vision@{VERSION}"
_DIGESTS = {
    "vision_bundle.mjs": "55d7ab624fbb70dcc5adc4ae6d7ea9cfcb569139d3dbfbf2b1deafcb966bc0fe",
    "wasm/vision_wasm_module_internal.js": "1f1d6215324a1fe62f6742d49a3db911170987ca18ad8c1b75f1a1c82acf2b44",
    "wasm/vision_wasm_module_internal.wasm": "617b8e0248dbd27e9d7ece4218004eae4cefb499196d1bb4fa0e3fef21708756",
}
LIBRARY_FILES = [ModelFile(name.rpartition("/")[2], digest, f"{_LIBRARY}/{name}") for name, digest in _DIGESTS.items()]
TRACKER = "/tracker/"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".mjs": "text/javascript"}
_TYPES |= {".wasm": "application/wasm", ".svg": "image/svg+xml"}
_GUARDS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}


class ServedFile:
    """It is read, or downloaded, and compressed when it is first wanted."""

    def __init__(self, name: str, read: Callable[[], bytes], pinned: bool = False) -> None:
        self._read, self._lock, self._packed, self._tag = read, threading.Lock(), b"", ""
        self._type = _TYPES.get(PurePosixPath(name).suffix, "application/octet-stream")
        self._caching = "private, max-age=31536000, immutable" if pinned else "no-cache"

    def answer(self, request: Request) -> Response:
        """It may block, or raise VisavisError. Every browser that can run the page takes gzip."""
        with self._lock:
            if not self._packed:
                self._packed = gzip.compress(self._read(), 6, mtime=0)
                self._tag = f'"{hashlib.sha256(self._packed).hexdigest()[:32]}"'
        headers = Headers(_GUARDS | {"Content-Type": self._type, "Cache-Control": self._caching, "ETag": self._tag})
        if self._tag in request.headers.get_all("If-None-Match"):
            return Response(HTTPStatus.NOT_MODIFIED, "Not Modified", headers)
        headers["Content-Encoding"] = "gzip"
        return Response(HTTPStatus.OK, "OK", headers, self._packed)


def served_files() -> dict[str, ServedFile]:
    """By path. Nothing else can be asked for."""
    files = {f"/{path.name}": ServedFile(path.name, path.read_bytes) for path in PAGE.iterdir()}
    for model in (*LIBRARY_FILES, FACE_LANDMARKER):
        fetch = partial(lambda each: model_path(each).read_bytes(), model)
        files[f"{TRACKER}{VERSION}/{model.name}"] = ServedFile(model.name, fetch, pinned=True)
    return files | {"/": files["/index.html"], f"{TRACKER}modes": ServedFile("", lambda: motion_modes().tobytes())}
