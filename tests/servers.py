"""A web server on this computer, for the files in the working directory."""

import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from osgeo import gdal

from terraburn.core.waiting import let_requests_end


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self._answer(counts=True))

    def do_HEAD(self):
        self._answer(counts=False)

    def log_message(self, *_):
        pass

    def _answer(self, counts):
        self.server.requests += 1
        file = Path(self.path.partition("?")[0].lstrip("/"))
        request = f"{self.path} {self.headers}"
        status, content, headers = 404, b"", {}
        if failure := self.server.is_down(self):
            status = 503 if failure is True else failure
        elif self.server.password not in request:
            # As a cloud's store does, it quotes the request.
            message = request.replace("&", " ")
            status, content = 403, f"<Error><Code>Denied</Code><Message>{message}</Message></Error>".encode()
        elif file.is_file():
            status, content = 200, file.read_bytes()
            wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            if wanted and self.server.gives_ranges:
                first, last = int(wanted[1]), min(int(wanted[2]), len(content) - 1)
                headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
                status, content = 206, content[first : last + 1]
            if self.server.announces_ranges:
                headers["Accept-Ranges"] = "bytes"
            self.server.bytes_sent += len(content) if counts else 0
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        return content


class Server(ThreadingHTTPServer):
    request_queue_size = 256
    announces_ranges = False


@contextmanager
def serving():
    """A request is denied unless the server's `password` stands somewhere in it, and fails as `is_down` says."""
    with Server(("127.0.0.1", 0), Handler) as server:
        server.password, server.gives_ranges, server.bytes_sent = "", True, 0
        server.requests, server.is_down = 0, lambda _request: False
        server.host = f"127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            let_requests_end()  # Or they would go on retrying during later tests.
            server.shutdown()
            thread.join()
            gdal.VSICurlClearCache()


def bucket_source(server, path, key):
    """In QGIS's form. The first folder of the path is the bucket."""
    credentials = {
        "AWS_S3_ENDPOINT": server.host,
        "AWS_HTTPS": "NO",
        "AWS_VIRTUAL_HOSTING": "FALSE",
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": "hush/hushhush",
    }
    return f"/vsis3/{path}" + "".join(f"|credential:{name}={value}" for name, value in credentials.items())


def keep_requests_local(monkeypatch, server):
    """Should the credentials of a source not be applied, GDAL still asks no other host."""
    settings = {
        "AWS_S3_ENDPOINT": server.host,
        "AWS_HTTPS": "NO",
        "AWS_VIRTUAL_HOSTING": "FALSE",
        "AWS_ACCESS_KEY_ID": "nobody",
        "AWS_SECRET_ACCESS_KEY": "nothing",
        "CPL_AWS_EC2_API_ROOT_URL": f"http://{server.host}",
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
