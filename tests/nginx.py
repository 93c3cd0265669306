"""A real nginx on loopback that serves one server under a prefix, by the block in the manual."""

import contextlib
import http.client
import re
import shutil
import socket
import subprocess
from pathlib import Path

from harness import ROOT, TIMEOUT, Cox

PREFIX = "/user/proxy/cox/"
SPOOLS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def documented_block(upstream_port: int) -> str:
    block = (ROOT / "docs/serving.md").read_text().split("```nginx\n")[1].split("```")[0]
    return block.replace("/cox/", PREFIX).replace(":8750", f":{upstream_port}")


class Nginx:
    """It takes connections from the start, and answers them after `serve`."""

    def __init__(self, cox: Cox, certificate: tuple[Path, Path] | None = None) -> None:
        self.cox = cox
        self.certificate = certificate
        self.dir = cox.root / "nginx"
        self.dir.mkdir()
        self.sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
        self.port, self.status_port = (each.getsockname()[1] for each in self.sockets)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}{PREFIX}"

    def serve(self, upstream_port: int) -> "Nginx":
        program = shutil.which("nginx", path="/usr/sbin:/usr/bin:/usr/local/sbin")
        assert program, "install the package nginx"
        tls = "ssl; ssl_certificate {}; ssl_certificate_key {}; ssl_protocols TLSv1.2 TLSv1.3"
        (self.dir / "nginx.conf").write_text(
            "daemon off; pid nginx.pid; events {}\nhttp { access_log off;\n"
            + "".join(f"{name}_temp_path {name};\n" for name in SPOOLS)
            + f"server {{ listen 127.0.0.1:{self.status_port}; location / {{ stub_status; }} }}\n"
            + f"server {{ listen 127.0.0.1:{self.port} "
            + (tls.format(*self.certificate) if self.certificate else "")
            + f";\n{documented_block(upstream_port)} }} }}\n"
        )
        argv = [program, "-p", str(self.dir), "-c", "nginx.conf", "-e", "error.log"]
        subprocess.run([*argv, "-q", "-t"], check=True, timeout=TIMEOUT)
        # As in an upgrade, it takes over our sockets, so nobody else can take their ports.
        fds = [each.fileno() for each in self.sockets]
        for each in self.sockets:
            each.setblocking(False)
        env = {"NGINX": "".join(f"{fd};" for fd in fds)}
        process = subprocess.Popen(argv, env=env, pass_fds=fds, stdin=subprocess.DEVNULL)
        self.cox.cleanups.callback(process.wait)
        self.cox.cleanups.callback(process.terminate)
        for each in self.sockets:
            each.close()
        return self

    def streams(self) -> int:
        """How many requests are being answered."""
        connection = http.client.HTTPConnection("127.0.0.1", self.status_port, timeout=TIMEOUT)
        with contextlib.closing(connection):
            connection.request("GET", "/")
            return int(re.findall(rb"Writing: (\d+)", connection.getresponse().read())[0]) - 1
