"""Puts an earlier version's text back into the user's files."""

import posixpath
from dataclasses import dataclass

from ktui.model.errors import InputError
from ktui.model.history import Version
from ktui.model.kernel import Build
from ktui.model.location import Location
from ktui.model.script import Script
from ktui.workbench.bench import Bench
from ktui.workbench.files.documents import Document, read_document, save_document
from ktui.workbench.files.watching import take_stamps
from ktui.workbench.history.keeping import stored_versions, subject_name
from ktui.workbench.history.store import HistoryStore


@dataclass(frozen=True)
class Restoration:
    script: Script
    version: Version
    documents: tuple[Document, ...]
    """The files that differ from the version, as they were when the user was asked."""

    @property
    def files(self) -> str:
        return ", ".join(posixpath.basename(one.location.path) for one in self.documents)

    @property
    def question(self) -> str:
        return (
            f"Replace {self.files} with version {self.version.number}? The present text stays in the history."
        )


def plan_restoration(bench: Bench, script: Script, version: Version) -> Restoration:
    host, sources = script.location.host, version.build.sources
    stamps = take_stamps(bench, host, list(sources))
    documents = (
        read_document(bench, Location(path, host))
        if stamps[path]
        else Document(Location(path, host), b"", None)
        for path in sources
    )
    differing = tuple(one for one in documents if one.text != sources[one.location.path])
    if not differing:
        raise InputError(f"The files hold version {version.number} already.")
    return Restoration(script, version, differing)


def restore(bench: Bench, plan: Restoration) -> int:
    """Returns the number of the version that holds the replaced text, which is stored first."""
    script, version = plan.script, plan.version
    present = {**version.build.sources, **{one.location.path: one.text for one in plan.documents}}
    latest = stored_versions(script)[-1]
    number = latest.number
    if latest.build.sources != present:
        replaced = Build(script, sources=present, device=version.device)
        number = HistoryStore().add(subject_name(script), replaced, was_run=False)
    for document in plan.documents:
        save_document(bench, document, version.build.sources[document.location.path])
    return number
