from __future__ import annotations


class Error(Exception):
    """A refusal by libcox or the server. `code` is the name of an errno value, such as "ENOENT"."""

    def __init__(self, message: str, code: str = "EINVAL", hint: str | None = None) -> None:
        super().__init__(f"{message}\nhint: {hint}" if hint else message)
        self.message = message
        self.code = code
        self.hint = hint


class Timeout(Error, TimeoutError):
    """The time that was given has passed."""
