"""A reverse proxy on loopback that serves one server under a path prefix."""

import contextlib
import http.client
import select
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PREFIX = "/user/proxy/cox/"
HOP_BY_HOP = {"connection", "transfer-encoding"}


class Relay(BaseHTTPRequestHandler):
    server: "PrefixProxy"

    def relay(self) -> None:
        if not self.path.startswith(PREFIX):
            self.send_error(404)
            return
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port)
        self.server.open_paths.append(self.path)
        with contextlib.closing(upstream), contextlib.suppress(OSError, http.client.HTTPException):
            upstream.request(self.command, self.path[len(PREFIX) - 1 :], body, dict(self.headers))
            threading.Thread(
                target=self.hang_up_with_client, args=[upstream.sock.dup()], daemon=True
            ).start()
            self.pass_on(upstream.getresponse())
        self.server.open_paths.remove(self.path)

    def hang_up_with_client(self, upstream: socket.socket) -> None:
        """A quiet stream would otherwise stay open until its next write failed."""
        with upstream, contextlib.suppress(OSError, ValueError):
            select.select([self.connection], [], [])
            upstream.shutdown(socket.SHUT_RDWR)

    def pass_on(self, reply: http.client.HTTPResponse) -> None:
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in HOP_BY_HOP:
                self.send_header(name, value)
        self.end_headers()
        while data := reply.read1():
            self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def log_message(self, *_: object) -> None:
        pass


class PrefixProxy(ThreadingHTTPServer):
    def __init__(self, upstream_port: int) -> None:
        super().__init__(("127.0.0.1", 0), Relay)
        self.upstream_port = upstream_port
        self.open_paths: list[str] = []
        self.url = f"http://127.0.0.1:{self.server_port}{PREFIX}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def streams(self) -> int:
        return sum("follow=1" in path for path in list(self.open_paths))

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()
