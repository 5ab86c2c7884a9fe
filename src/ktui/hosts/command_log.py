"""The record of every command that ktui ran."""

import shlex
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

LIMIT = 2000


@dataclass(frozen=True)
class LoggedCommand:
    started: float
    host: str
    command: str
    status: int | None = None
    seconds: float | None = None


class CommandLog:
    def __init__(self) -> None:
        self._entries: deque[LoggedCommand] = deque(maxlen=LIMIT)
        self._lock = threading.Lock()

    def record(
        self, host: str, argv: Sequence[str], status: int | None = None, seconds: float | None = None
    ) -> None:
        """Without `status` a command starts; with it, the same command ends."""
        command = shlex.join(argv)
        with self._lock:
            if status is not None:
                for index in reversed(range(len(self._entries))):
                    entry = self._entries[index]
                    if (entry.host, entry.command, entry.status) == (host, command, None):
                        self._entries[index] = replace(entry, status=status, seconds=seconds)
                        return
            self._entries.append(LoggedCommand(time.time(), host, command, status, seconds))

    def entries(self) -> list[LoggedCommand]:
        with self._lock:
            return list(self._entries)
