"""A subject's versions, as the API returns them."""

from collections.abc import Sequence
from typing import Any

from ktui.api.session import Session
from ktui.model.history import Version
from ktui.model.script import Script
from ktui.model.text import plain_text, printable


class History:
    """`print` shows what `ktui history` does."""

    def __init__(self, session: Session, script: Script, versions: Sequence[Version]) -> None:
        self._session = session
        self._script = script
        self.versions = versions

    def to_dict(self) -> dict[str, Any]:
        from ktui.workbench.history.records import history_record

        return history_record(self._script, self.versions)

    def compare(self, before: int, after: int) -> str:
        """What differs between the versions with these numbers."""
        from ktui.workbench.history.comparing import compare_versions
        from ktui.workbench.history.keeping import find_version

        old, new = (find_version(self.versions, number) for number in (before, after))
        with self._session.task() as task:
            found = compare_versions(self._session.bench, self._script, old, new, task)
        return printable("\n".join(map(plain_text, found.lines())))

    def summary(self) -> str:
        from ktui.workbench.history.wording import history_text

        return printable(history_text(self.versions))

    def __repr__(self) -> str:
        return self.summary()
