"""Failures that a user can act on. Each carries its cause, the next step and an exit status."""

from typing import ClassVar


class KtuiError(Exception):
    """`cause` says what went wrong, `next_step` what to do, and `looked_in` where ktui searched."""

    exit_status: ClassVar[int] = 1

    def __init__(self, cause: str, next_step: str = "", looked_in: tuple[str, ...] = ()) -> None:
        super().__init__(cause)
        self.cause = cause
        self.next_step = next_step
        self.looked_in = looked_in

    def __str__(self) -> str:
        places = f"Looked in: {', '.join(self.looked_in)}" if self.looked_in else ""
        return "\n".join(part for part in (self.cause, places, self.next_step) if part)


class SubjectError(KtuiError):
    """The thing under study failed: a kernel, a script, an assembly file."""


class InputError(KtuiError):
    """Bad usage or unreadable input."""

    exit_status = 2


class UnavailableError(KtuiError):
    """A host, tool, library or device is missing."""

    exit_status = 3


class JobCrashedError(SubjectError):
    """A job's process ended without a result."""


class JobTimeoutError(SubjectError):
    """A job was killed at its time limit."""


class CancelledError(KtuiError):
    """The task was cancelled."""

    exit_status = 130

    def __init__(self) -> None:
        super().__init__("Cancelled.")
