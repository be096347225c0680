"""Runs the Monado that scripts/monado.py unpacks. Its remote driver listens on every interface, hence the `Machine`."""

import ctypes
import json
import socket
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from callbed import network, programs
from callbed.network import Machine, wait_for
from PIL import ImageGrab

from .wearer import Wearer

ROOT = platformdirs.user_cache_path() / "visavis" / "monado"
PORT = 4242
_NEW_NETWORK = 0x40000000


def lacking() -> str:
    """Why Monado cannot run here, if it cannot."""
    return network.lacking("Xvfb") if ROOT.exists() else "needs Monado, which scripts/test.py --with-servers unpacks"


class Monado:
    """With a `screen` its compositor draws both eyes there. With none it only paces frames, which costs far less."""

    def __init__(self, machine: Machine, screen: bool = False, scale_percent: int = 25) -> None:
        self._machine, self.network, self._folder = machine, machine.network, machine.network.folder
        self._sockets = tempfile.TemporaryDirectory()  # a socket's path must be short
        libraries = next((ROOT / "usr/lib").glob("*-linux-gnu"))
        folders = [libraries, *(libraries / name for name in ("blas", "lapack", "pulseaudio", "libproxy"))]
        path = ":".join(map(str, [*folders, libraries.parent]))
        self._loader = next(libraries.glob("ld-linux*")), "--library-path", path
        settings = self._folder / "config/monado/config_v0.json"
        settings.parent.mkdir(parents=True, exist_ok=True)
        settings.write_text(json.dumps({"active": "remote", "remote": {"version": 0, "port": PORT, "view_count": 2}}))
        self.environment = {
            "XDG_RUNTIME_DIR": self._sockets.name,
            "XDG_CONFIG_HOME": str(self._folder / "config"),
            "XR_RUNTIME_JSON": str(ROOT / "usr/share/openxr/1/openxr_monado.json"),
            "VK_DRIVER_FILES": str(next((ROOT / "usr/share/vulkan/icd.d").glob("lvp*"))),
            "VK_LOADER_LAYERS_DISABLE": "~all~",
            "LIBGL_DRIVERS_PATH": str(libraries / "dri"),
            "XRT_NO_STDIN": "1",
            "XRT_COMPOSITOR_SCALE_PERCENTAGE": str(scale_percent),
            "XRT_COMPOSITOR_FORCE_XCB" if screen else "XRT_COMPOSITOR_NULL": "1",
            **(programs.screen(machine) if screen else {}),
        }

    def serve(self) -> Wearer:
        """Start the service, or start it again."""
        door = Path(self._sockets.name, "monado_comp_ipc")
        door.unlink(missing_ok=True)
        # As root it would take real-time priority, and starve everything else while it draws in software.
        service = "setpriv", "--bounding-set=-sys_nice", *self._loader, ROOT / "usr/bin/monado-service"
        self.process = self._machine.start(*service, log=self._folder / "monado.txt", **self.environment)
        wait_for(lambda: door.exists() and self._machine.listens(PORT), "Monado")
        return Wearer(self._within(lambda: socket.create_connection(("127.0.0.1", PORT))))

    def screenshot(self) -> np.ndarray:
        return np.asarray(self._within(lambda: ImageGrab.grab(xdisplay=self.environment["DISPLAY"])))

    def start(self, *command: object, log: Path | None = None, **environment: str) -> subprocess.Popen:
        """As `Machine.start`, but on Monado's libraries, without which a program could not load the runtime."""
        return self._machine.start(*self._loader, *command, log=log, **self.environment | environment)

    def _within(self, act: Callable[[], Any]) -> Any:
        """Call `act` on a thread that has entered the machine's network."""

        def enter() -> None:
            with Path(f"/proc/{self._machine.pid}/ns/net").open() as space:
                if ctypes.CDLL(None, use_errno=True).setns(space.fileno(), _NEW_NETWORK):
                    raise OSError(ctypes.get_errno(), "setns")

        with ThreadPoolExecutor(1, initializer=enter) as thread:
            return thread.submit(act).result()
