"""A hub on loopback that can misbehave on request."""

import hashlib
import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

REPO = "acme/model"
DROP = "the connection is closed with no reply"
_PAGE = 2
_LFS_FROM_BYTES = 10_000


@dataclass
class StubHub:
    url: str = ""
    files: dict[str, bytes] = field(default_factory=dict)
    requests: list = field(default_factory=list)
    status: int = 200
    faults: list = field(default_factory=list)
    """The next requests get these: a status and its headers, DROP, or None for the usual reply."""
    waits: list[float] = field(default_factory=list)
    """The seconds that the client would have slept, noted by the `stub` fixture."""
    honours_ranges: bool = True
    corrupts: bool = False
    cuts: list[int] = field(default_factory=list)
    """The next replies end after these many bytes."""
    stalls: bool = False
    """A reply that is cut keeps its connection open."""
    redirect_to: str = ""
    next_pages_at: str = ""
    closing: threading.Event = field(default_factory=threading.Event)

    @property
    def downloads(self):
        """The file name and Range header of each request for a file."""
        return [
            (request.path.rpartition("/")[2], request.headers["Range"])
            for request in self.requests
            if "/resolve/" in request.path
        ]


def _entry(name, content):
    blob_id = hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
    entry = {"type": "file", "path": name, "size": len(content), "oid": blob_id}
    if len(content) >= _LFS_FROM_BYTES:
        lfs = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 130}
        entry |= {"oid": "0" * 40, "lfs": lfs}
    return entry


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        hub.requests.append(self)
        if fault := hub.faults and hub.faults.pop(0):
            if fault != DROP:
                self._reply(fault[0], b"", fault[1])
        elif hub.status != 200:
            self._reply(hub.status, b"<html>\nno\n</html>")
        elif url.path == f"/api/models/{REPO}/tree/main":
            self._list(hub, int(parse_qs(url.query).get("cursor", [0])[0]))
        elif not url.path.startswith(f"/{REPO}/resolve/main/"):
            self._reply(404, b"")
        elif hub.redirect_to:
            self._reply(302, b"", {"Location": hub.redirect_to + url.path})
        else:
            self._send_file(hub, hub.files[unquote(url.path.partition("/resolve/main/")[2])])

    def _list(self, hub, first):
        entries = [{"type": "directory", "path": "docs", "oid": "0" * 40}]
        entries += [_entry(name, content) for name, content in hub.files.items()]
        end = first + _PAGE
        link = (
            f'<{hub.next_pages_at or hub.url}/api/models/{REPO}/tree/main?cursor={end}>; rel="next"'
        )
        headers = {"Link": link} if end < len(entries) else {}
        self._reply(200, json.dumps(entries[first:end]).encode(), headers)

    def _send_file(self, hub, content):
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.honours_ranges else 0
        body = (content[:-1] + bytes([content[-1] ^ hub.corrupts]))[start:]
        cut = hub.cuts.pop(0) if hub.cuts else None
        stalls = hub.stalls and cut is not None
        self._reply(206 if start else 200, body, cut=cut)
        if stalls:
            hub.closing.wait()

    def _reply(self, status, body, headers=None, cut=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body[:cut])

    def log_message(self, *_):
        pass


@contextmanager
def serving_hub(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.hub = StubHub(f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.hub
        finally:
            server.hub.closing.set()
            server.shutdown()
