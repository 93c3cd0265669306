"""A real terminal, with an interactive shell on it, for tests of what a user types and sees."""

import fcntl
import os
import select
import struct
import subprocess
import termios
from pathlib import Path

from harness import TIMEOUT, until

PROMPT = "ready> "


class Screen:
    def __init__(self, cox, rows=24, columns=80, env=None):
        self.master, self.slave = os.openpty()
        self.resize(rows, columns)
        self.unread = ""
        path = f"{Path(cox.path).parent}:{cox.env['PATH']}"
        settings = {"PATH": path, "PS1": PROMPT, "TERM": "xterm", "HISTFILE": "/dev/null"}
        self.shell = subprocess.Popen(
            ["env", "--default-signal", "setsid", "--ctty", "bash", "--norc", "--noediting", "-i"],
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            cwd=cox.dir,
            env=cox.env | settings | (env or {}),
        )
        self.expect(PROMPT)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.hang_up()

    def hang_up(self):
        if self.shell.returncode is None:
            os.close(self.master)
            os.close(self.slave)
            self.shell.wait(TIMEOUT)

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def is_raw(self):
        return not termios.tcgetattr(self.slave)[3] & termios.ICANON

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, text):
        """Wait for `text`, and return what was shown before it."""

        def shown():
            while text not in self.unread and select.select([self.master], [], [], 0)[0]:
                self.unread += os.read(self.master, 65536).decode(errors="replace")
            return text in self.unread

        try:
            until(shown, repr(text))
        except AssertionError as error:
            raise AssertionError(f"{error}; the screen shows {self.unread!r}") from None
        before, _, self.unread = self.unread.partition(text)
        return before.replace("\r", "")

    def start(self, line):
        self.type(line + "\n")
        self.expect(line + "\r\n")

    def run(self, line):
        """What a command line prints."""
        self.start(line)
        return self.expect(PROMPT)

    def exit_code(self):
        """That of the command in the foreground, once it has ended."""
        self.expect(PROMPT)
        return int(self.run("echo $?"))
