"""A web server on this computer that answers as late as a distant one. `server.py FOLDER` prints its port.

It has a process of its own, so that it does not share Python's global lock with what is measured.
"""

from __future__ import annotations

import atexit
import json
import re
import subprocess
import sys
import time
from functools import cache
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

DELAY_SECONDS = 0.05
_TRAFFIC = "/traffic"
_sizes: list[int] = []  # Of each answer since the traffic was last asked for.


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if self.path == _TRAFFIC:
            content = json.dumps([len(_sizes), sum(_sizes)]).encode()
            _sizes.clear()
            self._begin(200, {"Content-Length": len(content)})
        else:
            file, first, size = self._begin_file()
            content = _part_of(file, first, size) if size else b""
            _sizes.append(size)
        self.wfile.write(content)

    def do_HEAD(self) -> None:
        self._begin_file()
        _sizes.append(0)

    def log_message(self, *_: object) -> None:
        pass

    def _begin_file(self) -> tuple[Path, int, int]:
        """Send the headers. Returns the file, and the place and the size of what is wanted of it."""
        time.sleep(DELAY_SECONDS)
        file = Path(sys.argv[1], self.path.lstrip("/"))
        if ".." in file.parts or not file.is_file():
            self._begin(404, {"Content-Length": 0})
            return file, 0, 0
        whole = file.stat().st_size
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        first, last = (int(wanted[1]), min(int(wanted[2]), whole - 1)) if wanted else (0, whole - 1)
        part = {"Content-Range": f"bytes {first}-{last}/{whole}"} if wanted else {}
        self._begin(206 if wanted else 200, {"Accept-Ranges": "bytes", "Content-Length": last + 1 - first, **part})
        return file, first, last + 1 - first

    def _begin(self, status: int, headers: dict[str, object]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


def _part_of(file: Path, first: int, size: int) -> bytes:
    with file.open("rb") as opened:
        opened.seek(first)
        return opened.read(size)


@cache
def _host_of(folder: Path) -> str:
    process = subprocess.Popen([sys.executable, "-m", __name__, str(folder)], stdout=subprocess.PIPE)
    atexit.register(process.kill)
    return f"127.0.0.1:{int(process.stdout.readline() if process.stdout else 0)}"


def url_of(name: str) -> str:
    """Of a file in the working directory."""
    return f"http://{_host_of(Path.cwd())}/{name}"


def traffic() -> str:
    """Since the last call."""
    connection = HTTPConnection(_host_of(Path.cwd()))
    connection.request("GET", _TRAFFIC)
    requests, size = json.load(connection.getresponse())
    return f"{requests:,} requests, {size / 1e6:.2f} MB"


if __name__ == "__main__":
    with _Server(("127.0.0.1", 0), _Handler) as server:
        print(server.server_port, flush=True)
        server.serve_forever()
