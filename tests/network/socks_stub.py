"""A SOCKS 5 proxy on loopback. Whatever host is asked for, it connects to one loopback port."""

import select
import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer


class _Handler(StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        read = self.rfile.read
        read(read(2)[1])  # the ways to log in
        self.wfile.write(b"\x05\x00")
        is_name = read(4)[3] == 3
        host = read(read(1)[0]).decode() if is_name else socket.inet_ntoa(read(4))
        self.server.hosts.append(host)
        read(2)  # the port
        with socket.create_connection(("127.0.0.1", self.server.target_port)) as target:
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
            other = {target: self.request, self.request: target}
            with suppress(ConnectionError):
                while data := (end := select.select(other, [], [])[0][0]).recv(1 << 16):
                    other[end].sendall(data)


@contextmanager
def socks_proxy(target_url):
    """Yield the proxy's address, and a list of the hosts that it was asked for."""
    with ThreadingTCPServer(("127.0.0.1", 0), _Handler) as server:
        server.daemon_threads = True
        server.hosts, server.target_port = [], int(target_url.rpartition(":")[2])
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}", server.hosts
        finally:
            server.shutdown()
