"""Other programs' windows on X11, by a few requests of its wire protocol, which libxcb carries.

Xlib is passed over because its error handler belongs to the whole process, and ends it when a window closes.
"""

import ctypes
import struct
import sys
from ctypes import POINTER, byref, c_int, c_size_t, c_uint, c_uint8, c_void_p
from time import monotonic

import numpy as np

from ...scene.errors import VisavisError, refusing

# A window's own store starts as a copy of that part of the screen, other windows included. It gets a new one when it is
# first captured, when it is shown again, and when its size changes. So only a store that has been wiped is ever read.
WIPED, REDRAW_S = 0x202020, 0.2  # the wait only spares viewers a flash of that colour
_GET_ATTRIBUTES, _GET_GEOMETRY, _QUERY_TREE, _INTERN_ATOM, _GET_PROPERTY = 3, 14, 15, 16, 20
_QUERY_POINTER, _FREE_PIXMAP, _GET_IMAGE, _QUERY_EXTENSION = 38, 54, 73, 98
_CHANGE_ATTRIBUTES, _CREATE_GC, _FREE_GC, _CLEAR_AREA, _FILL_RECTANGLE = 2, 55, 60, 61, 70
_EVENT_MASK, _SHOWN_OR_SIZED, _FOREGROUND, _CONFIGURE_NOTIFY = 1 << 11, 1 << 16 | 1 << 17, 1 << 2, 22
_QUERY_VERSION, _REDIRECT_WINDOW, _NAME_PIXMAP = 0, 1, 6  # of the Composite extension
_WM_NAME, _STRING, _VIEWABLE, _Z_PIXMAP, _CHECKED = 39, 31, 2, 2, 1


class _XcbRequest(ctypes.Structure):
    _fields_ = ("count", c_size_t), ("extension", c_void_p), ("opcode", c_uint8), ("is_void", c_uint8)


class _IoVector(ctypes.Structure):
    _fields_ = ("start", c_void_p), ("length", c_size_t)


class X11Desktop:
    def __init__(self) -> None:
        with refusing("the screen cannot be captured without libxcb", OSError):
            self._xcb, self._libc = ctypes.CDLL("libxcb.so.1"), ctypes.CDLL(None)
        xcb = self._xcb
        for function in (xcb.xcb_connect, xcb.xcb_get_setup, xcb.xcb_wait_for_reply, xcb.xcb_request_check):
            function.restype = c_void_p
        xcb.xcb_poll_for_event.restype = c_void_p
        xcb.xcb_setup_roots_iterator.restype, xcb.xcb_generate_id.restype = _IoVector, c_uint
        self._connection = c_void_p(xcb.xcb_connect(None, byref(c_int())))
        if xcb.xcb_connection_has_error(self._connection):
            self.close()
            raise VisavisError("the screen cannot be captured: the display does not answer")
        screen = xcb.xcb_setup_roots_iterator(c_void_p(xcb.xcb_get_setup(self._connection))).start
        self._root, self._pixmap = ctypes.cast(screen, POINTER(c_uint))[0], xcb.xcb_generate_id(self._connection)
        self._composite, self._redirected, self._drawn_s = self.has("Composite"), 0, 0.0
        self._size: tuple[int, ...] = ()  # of the wiped store that `_pixmap` names, if there is one
        self._gc = xcb.xcb_generate_id(self._connection)
        if self._composite:
            self._ask(self._composite, _QUERY_VERSION, struct.pack("II", 0, 4))

    def has(self, extension: str) -> int:
        """The extension's opcode, or 0."""
        reply = self._ask(_QUERY_EXTENSION, 0, _named(extension))
        return reply[9] if reply and reply[8] else 0

    def windows(self) -> dict[int, str]:
        managed = self._property(self._root, self._atom("_NET_CLIENT_LIST"))[1]
        numbers = np.frombuffer(managed or self._ask(_QUERY_TREE, 0, struct.pack("I", self._root))[32:], np.uint32)
        return {number: self._title(number) for number in numbers.tolist() if self._viewable(number)}

    def exists(self, window: int) -> bool:
        return bool(self._ask(_GET_ATTRIBUTES, 0, struct.pack("I", window)))

    def pixels(self, window: int) -> np.ndarray | None:
        if not self._composite:
            raise VisavisError("this X server cannot capture one window: it lacks Composite\nShare the whole screen.")
        if self._redirected != window:  # the server then keeps its pixels apart, until this connection closes
            self._tell(self._composite, _REDIRECT_WINDOW, struct.pack("II", window, 0))
            self._tell(_CHANGE_ATTRIBUTES, 0, struct.pack("III", window, _EVENT_MASK, _SHOWN_OR_SIZED))
            self._redirected = window
        if self._has_new_store():  # it is wiped once the window has come to rest
            self._tell(_FREE_PIXMAP, 0, struct.pack("I", self._pixmap))
            self._size = ()
        elif not self._size and self._tell(self._composite, _NAME_PIXMAP, struct.pack("II", window, self._pixmap)):
            self._wipe(self._pixmap)
            self._redraw(window)
            self._size, self._drawn_s = self._geometry(self._pixmap)[2:4], monotonic() + REDRAW_S
        if not self._size or monotonic() < self._drawn_s:
            return None
        width, height = self._size
        reply = self._ask(_GET_IMAGE, _Z_PIXMAP, struct.pack("IhhHHI", self._pixmap, 0, 0, width, height, 2**32 - 1))
        if reply and reply[1] not in (24, 32):
            raise VisavisError(f"a window of {reply[1]} bits a pixel cannot be captured")
        return np.frombuffer(reply, np.uint8, offset=32).reshape(height, width, 4) if reply else None

    def pointer(self, window: int) -> tuple[float, float] | None:
        under = self._root
        while under and (reply := self._ask(_QUERY_POINTER, 0, struct.pack("I", under))) and reply[1]:
            child, x, y = struct.unpack_from("I4xhh", reply, 12)
            if under == (window or self._root):
                return x, y
            under = child
        return None

    def process(self, window: int) -> int:
        return int.from_bytes(self._property(window, self._atom("_NET_WM_PID"))[1][:4], sys.byteorder)

    def close(self) -> None:
        self._xcb.xcb_disconnect(self._connection)
        self._connection = c_void_p()

    def _geometry(self, drawable: int) -> tuple[int, ...]:
        """x, y, width, height and border."""
        return struct.unpack_from("hhHHH", self._ask(_GET_GEOMETRY, 0, struct.pack("I", drawable)).ljust(32, b"\0"), 12)

    def _has_new_store(self) -> bool:
        """Whether anything but a move has happened to the window since the last call."""
        self.exists(self._root)  # a round trip, after which every earlier event has come
        renewed = False
        while event := self._xcb.xcb_poll_for_event(self._connection):
            kind, width, height, border = struct.unpack("B19xHHH", ctypes.string_at(event, 26))
            self._libc.free(c_void_p(event))
            renewed |= kind % 128 != _CONFIGURE_NOTIFY or self._size != (width + 2 * border, height + 2 * border)
        return renewed

    def _wipe(self, drawable: int) -> None:
        if self._tell(_CREATE_GC, 0, struct.pack("4I", self._gc, drawable, _FOREGROUND, WIPED)):
            self._tell(_FILL_RECTANGLE, 0, struct.pack("IIhhHH", drawable, self._gc, 0, 0, 2**15 - 1, 2**15 - 1))
            self._tell(_FREE_GC, 0, struct.pack("I", self._gc))

    def _redraw(self, window: int) -> None:
        """Ask its program to draw it and its parts afresh. A part of another depth has its own store to wipe."""
        self._wipe(window)
        self._tell(_CLEAR_AREA, 1, struct.pack("IhhHH", window, 0, 0, 0, 0))
        for child in np.frombuffer(self._ask(_QUERY_TREE, 0, struct.pack("I", window))[32:], np.uint32).tolist():
            self._redraw(child)

    def _viewable(self, window: int) -> bool:
        return self._ask(_GET_ATTRIBUTES, 0, struct.pack("I", window))[26:27] == bytes([_VIEWABLE])

    def _title(self, window: int) -> str:
        kind, text = self._property(window, self._atom("_NET_WM_NAME"))
        kind, text = (kind, text) if text else self._property(window, _WM_NAME)
        return text[:1024].decode("latin-1" if kind == _STRING else "utf-8", "replace")

    def _atom(self, name: str) -> int:
        return int(struct.unpack_from("I", self._ask(_INTERN_ATOM, 0, _named(name)).ljust(32, b"\0"), 8)[0])

    def _property(self, window: int, atom: int) -> tuple[int, bytes]:
        """Its type and its value, which is empty if there is none."""
        reply = self._ask(_GET_PROPERTY, 0, struct.pack("5I", window, atom, 0, 0, 4096)).ljust(32, b"\0")
        kind, _, count = struct.unpack_from("3I", reply, 8)
        return kind, reply[32 : 32 + count * reply[1] // 8]

    def _ask(self, opcode: int, detail: int, body: bytes) -> bytes:
        """The whole reply to a request, or nothing for an error."""
        error = c_void_p()
        reply = self._xcb.xcb_wait_for_reply(self._connection, self._send(opcode, detail, body, False), byref(error))
        data = ctypes.string_at(reply, 32 + 4 * ctypes.cast(reply, POINTER(c_uint))[1]) if reply else b""
        self._libc.free(c_void_p(reply or error.value))
        return data

    def _tell(self, opcode: int, detail: int, body: bytes) -> bool:
        """Make a request that has no reply, and return whether it worked."""
        error = self._xcb.xcb_request_check(self._connection, self._send(opcode, detail, body, True))
        self._libc.free(c_void_p(error))
        return not error

    def _send(self, opcode: int, detail: int, body: bytes, is_void: bool) -> c_uint:
        data = bytes([opcode, detail, 0, 0]) + body  # libxcb fills in the length
        buffer, parts = ctypes.create_string_buffer(data, len(data)), (_IoVector * 3)()  # it may use the first two
        parts[2] = _IoVector(ctypes.addressof(buffer), len(data))
        request, first = _XcbRequest(1, None, opcode, is_void), byref(parts, 2 * ctypes.sizeof(_IoVector))
        return c_uint(self._xcb.xcb_send_request(self._connection, _CHECKED, first, byref(request)))


def _named(name: str) -> bytes:
    return struct.pack("HH", len(name), 0) + name.encode() + bytes(-len(name) % 4)
