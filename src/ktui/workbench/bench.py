"""What every operation needs: the settings, the hosts and the command log."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ktui.config import Config
from ktui.hosts.command_log import CommandLog
from ktui.model.hosts import Attendant, Prompter
from ktui.model.location import LOCAL, Location
from ktui.model.task import Task

if TYPE_CHECKING:
    from ktui.hosts.host import Host


def onhost_packages() -> tuple[str, ...]:
    """Returns the adapters' packages that travel with the worker."""
    # Imported late, to keep them off the path to the first frame.
    from ktui.languages.registry import all_languages, program_languages
    from ktui.vendors import all_vendors

    languages = (*all_languages(), *program_languages())
    return (*(vendor.onhost for vendor in all_vendors()), *(language.onhost for language in languages))


class Bench:
    """Operations are functions that take one of these, and a `Task` if they can take long."""

    def __init__(self, config: Config | None = None, prompter: Prompter | None = None) -> None:
        """Without a `prompter`, a login that asks a question fails."""
        self.config = config or Config()
        self.log = CommandLog()
        self.attendant = Attendant(prompter)
        self._hosts: dict[str, Host] = {}
        self._lock = threading.Lock()

    def host(self, name: str | None = None) -> "Host":
        """By default the configured host. It connects on its first job."""
        # Imported late, to keep them off the path to the first frame.
        from ktui.hosts.host import Host
        from ktui.languages.registry import all_languages

        name = name or self.config.host
        with self._lock:
            if name not in self._hosts:
                self._hosts[name] = Host(
                    name, self.config, self.log, onhost_packages(), self.attendant, all_languages()
                )
            return self._hosts[name]

    def hosts_in_use(self) -> list["Host"]:
        return list(self._hosts.values())

    def locate(self, text: str) -> Location:
        """A path as the user typed it. One that does not exist here is on the configured host."""
        path = os.path.expanduser(text)
        # Below a file is a part of it, as in `review.ktui/2`.
        if os.path.lexists(path) or os.path.isfile(os.path.dirname(path)):
            return Location(os.path.abspath(path))
        location = Location.parse(text)
        return Location(text, self.config.host) if location.path == text else location

    def locate_output(self, text: str, source: Location) -> Location:
        """A path to write to. A plain one is on the configured host only if its `source` is."""
        location = Location.parse(text)
        if location.path == text and source.host == self.config.host != LOCAL:
            return Location(text, source.host)
        return (
            Location(os.path.abspath(os.path.expanduser(location.path)))
            if location.host == LOCAL
            else location
        )

    def fetch(self, location: Location, task: Task | None = None) -> Path:
        """The file on this machine: itself, or a cached copy."""
        if location.host == LOCAL:
            return Path(os.path.expanduser(location.path))
        return self.host(location.host).fetch(location.path, task)

    def fetch_files(self, folder: Location, relative_paths: Sequence[str], task: Task | None = None) -> Path:
        """A folder on this machine that holds those of the files that exist: itself, or its cached mirror."""
        if folder.host == LOCAL:
            return Path(os.path.expanduser(folder.path))
        return self.host(folder.host).fetch_files(folder.path, relative_paths, task)

    def close(self) -> None:
        self.attendant.on_status = None
        with self._lock:
            hosts, self._hosts = self._hosts, {}
        for host in hosts.values():
            host.disconnect()

    def __enter__(self) -> "Bench":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
