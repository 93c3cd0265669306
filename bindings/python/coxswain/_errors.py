from __future__ import annotations


class Error(Exception):
    """A refusal by libcox or the server. `code` is the name of an errno value, such as "ENOENT".

    `fields` has the reason for each field of a form that was refused.
    """

    def __init__(
        self,
        message: str,
        code: str = "EINVAL",
        hint: str | None = None,
        fields: dict[str, str] | None = None,
    ) -> None:
        super().__init__(f"{message}\nhint: {hint}" if hint else message)
        self.message = message
        self.code = code
        self.hint = hint
        self.fields = fields or {}


class Timeout(Error, TimeoutError):
    """The time that was given has passed."""
