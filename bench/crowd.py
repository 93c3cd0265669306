"""Viewers that ask for what the console's job page asks for, all in one process.

    python3 -m bench.crowd PORT JOB VIEWERS < SECRET

It prints a line once all have a picture, and when its input ends, each one's frames a second.
"""

import os
import selectors
import socket
import ssl
import sys
import time

SIDES = (512, 512, 640, 384)  # of the picture, in windows of different sizes
STALLED_EVERY = 20  # one viewer in so many stops reading its pictures
REFETCH_GAP_SECONDS = 0.25


class Viewer:
    def __init__(self, crowd: "Crowd", index: int) -> None:
        self.crowd, self.stalls = crowd, index % STALLED_EVERY == STALLED_EVERY - 1
        self.frames, self.fetched = 0, 0.0
        self.page, self.events, self.live = (crowd.connect() for _ in range(3))
        job, side = f"/jobs/{crowd.job}", SIDES[index % len(SIDES)]
        for path in ("/me", "/jobs?limit=1", job, f"{job}/steering", f"{job}/journal?last=50"):
            crowd.ask(self.page, path)
        crowd.ask(self.events, "/events?last=0&brief=1&follow=1")
        crowd.ask(self.live, f"{job}/live?field=temperature&width={side}&height={side}&follow=1")

    def read(self, connection: ssl.SSLSocket) -> None:
        """One TLS record at a time, so that no viewer keeps the others waiting."""
        try:
            data = connection.recv(1 << 16)
        except ssl.SSLWantReadError:
            return
        if not data:
            raise SystemExit("the server hung up on a viewer")
        if data.startswith((b"HTTP/1.1 4", b"HTTP/1.1 5")):
            raise SystemExit(f"a viewer was refused: {data[-300:]!r}")
        if connection is self.live:
            self.frames += data.count(b'"tiles"')
            if self.stalls and self.frames:
                self.crowd.selector.unregister(connection)
        elif connection is self.events and time.monotonic() > self.fetched + REFETCH_GAP_SECONDS:
            self.fetched = time.monotonic()
            self.crowd.ask(self.page, f"/jobs/{self.crowd.job}")


class Crowd:
    def __init__(self, port: int, job: int, secret: str) -> None:
        self.port, self.job, self.secret = port, job, secret
        self.selector = selectors.DefaultSelector()
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.context.check_hostname = False
        self.context.verify_mode = ssl.CERT_NONE  # the benchmark's own server, on loopback

    def connect(self) -> ssl.SSLSocket:
        connection = self.context.wrap_socket(socket.create_connection(("127.0.0.1", self.port)))
        connection.setblocking(False)
        return connection

    def ask(self, connection: ssl.SSLSocket, path: str) -> None:
        head = f"Host: 127.0.0.1:{self.port}\r\nAuthorization: Bearer {self.secret}\r\n"
        connection.sendall(f"GET /api/v1{path} HTTP/1.1\r\n{head}\r\n".encode())

    def catch_up(self) -> None:
        """Read what has piled up while the viewers were arriving."""
        while self.selector.select(0):
            self.serve()

    def serve(self) -> bool:
        """False once standard input has ended."""
        for key, _ in self.selector.select():
            if key.data is None:
                return False
            key.data.read(key.fileobj)
        return True


def main() -> None:
    port, job, count = map(int, sys.argv[1:])
    crowd = Crowd(port, job, input())
    viewers = [Viewer(crowd, index) for index in range(count)]
    for viewer in viewers:
        for connection in (viewer.page, viewer.events, viewer.live):
            crowd.selector.register(connection, selectors.EVENT_READ, viewer)
    while not all(viewer.frames for viewer in viewers):
        crowd.serve()
    crowd.catch_up()
    # Real viewers have machines of their own, so these give way to everything else.
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    readers = [viewer for viewer in viewers if not viewer.stalls]
    before, started = [viewer.frames for viewer in readers], time.monotonic()
    print("ready", flush=True)
    crowd.selector.register(sys.stdin, selectors.EVENT_READ)
    while crowd.serve():
        pass
    elapsed = time.monotonic() - started
    print(*((v.frames - earlier) / elapsed for v, earlier in zip(readers, before, strict=True)))


if __name__ == "__main__":
    main()
