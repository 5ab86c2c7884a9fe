"""Puts the packaged guides where coding agents look for skills, and touches nothing but what it put there."""

import contextlib
import difflib
import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from ktui.model.errors import InputError
from ktui.storage.files import read_bytes, read_text, write_file
from ktui.worker.jobs.renaming import is_temporary, temporary_beside

GUIDES = Path(__file__).parent / "guides"
AGENT_FOLDERS = {"agents": ".agents/skills", "claude": ".claude/skills", "cursor": ".cursor/skills"}
MANIFEST = ".ktui-skills.json"
VERSION = 1
_PREFIX = "ktui-"
_FILE_LIMIT = 2**20

Mode = Literal["copy", "link"]
State = Literal["absent", "current", "outdated", "edited", "missing", "foreign"]
"""`missing` was installed and then deleted. `foreign` is someone else's under the name of one of ours."""
Outcome = Literal["installed", "updated", "removed", "unchanged", "kept"]

# A project's manifest may come from anyone, so it can name nothing outside its own folder.
_SkillName = Annotated[str, msgspec.Meta(pattern=rf"\A{_PREFIX}[a-z0-9-]{{1,64}}\Z")]
_FileName = Annotated[str, msgspec.Meta(pattern=r"\A\w[\w.-]{0,99}\Z")]


class _Entry(msgspec.Struct):
    mode: Mode
    files: dict[_FileName, str] = {}
    """Of a copy: their digests as they were written."""
    target: str = ""


class _Versioned(msgspec.Struct):
    version: int = VERSION


class _Manifest(_Versioned):
    skills: dict[_SkillName, _Entry] = {}
    made_folders: Annotated[int, msgspec.Meta(ge=0, le=2)] = 0
    """How many of the folders above the manifest were made for it."""


@dataclass(frozen=True)
class Change:
    name: str
    path: Path
    outcome: Outcome
    reason: str = ""
    """Why it was kept."""


def guide_names() -> list[str]:
    return sorted(path.parent.name for path in GUIDES.glob("*/SKILL.md"))


def describe(name: str) -> str:
    found = re.search(r"^description: (.*)$", read_text(GUIDES / name / "SKILL.md"), re.MULTILINE)
    return found[1] if found else ""


def resolve_names(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """The prefix may be left out."""
    full = [name if name in known else _PREFIX + name for name in names]
    for given, name in zip(names, full, strict=True):
        if name not in known:
            close = difflib.get_close_matches(name, known, 1, 0.75)
            hint = f"Did you mean {close[0]}?" if close else "`ktui skills list` names them."
            raise InputError(f"There is no skill {given!r}.", hint)
    return list(dict.fromkeys(full))


class SkillFolder:
    """One agent's folder of skills, with the manifest of those that are ours."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._manifest = _read_manifest(path / MANIFEST)

    @property
    def recorded(self) -> list[str]:
        return list(self._manifest.skills)

    def mode(self, name: str) -> Mode | None:
        entry = self._manifest.skills.get(name)
        return entry.mode if entry else None

    def state(self, name: str) -> State:
        place, entry = self.path / name, self._manifest.skills.get(name)
        if not os.path.lexists(place):
            return "missing" if entry else "absent"
        if entry is None:
            return "foreign"
        if entry.mode == "link":
            target = os.readlink(place) if place.is_symlink() else None
            if target != entry.target:
                return "edited"
            return "current" if target == str(GUIDES / name) and place.exists() else "outdated"
        if place.is_symlink() or not place.is_dir():
            return "edited"
        packaged = _digests(GUIDES / name)
        found = {file: _digest(place / file) for file in (*entry.files, *packaged)}
        # A file that is already the packaged one is no edit: an update may have been cut short.
        if any(digest not in (entry.files.get(file), packaged.get(file)) for file, digest in found.items()):
            return "edited"
        return "current" if entry.files == packaged == found else "outdated"

    def install(self, name: str, mode: Mode, force: bool) -> Change:
        place, state = self.path / name, self.state(name)
        if kept := self._refusal(name, state, force, "replaces"):
            return kept
        if state == "current" and self.mode(name) == mode:
            return Change(name, place, "unchanged")
        with _writing(place):
            if mode == "copy" == self.mode(name) and place.is_dir() and not place.is_symlink():
                self._refresh_copy(name)
            elif self._clear(name):
                self._create(name, mode)
            else:
                return Change(name, place, "kept", "it holds files that are not ktui's")
        return Change(name, place, "installed" if state in ("absent", "missing") else "updated")

    def update(self, name: str, force: bool) -> Change:
        """A guide that ktui no longer has is removed, and one that the user deleted is forgotten."""
        if name not in guide_names() or self.state(name) == "missing":
            return self.remove(name, force)
        return self.install(name, self.mode(name) or "copy", force)

    def remove(self, name: str, force: bool) -> Change:
        if kept := self._refusal(name, self.state(name), force, "removes"):
            return kept
        with _writing(self.path / name):
            self._delete(name)
            del self._manifest.skills[name]
            self._save()
        return Change(name, self.path / name, "removed")

    def _refusal(self, name: str, state: State, force: bool, verb: str) -> Change | None:
        if state == "foreign":
            return Change(name, self.path / name, "kept", "ktui did not put it there")
        if state == "edited" and not force:
            return Change(name, self.path / name, "kept", f"it was edited; --force {verb} it")
        return None

    def _clear(self, name: str) -> bool:
        """Makes way for a new copy or link, unless that would cost a file that is not ours."""
        place, entry = self.path / name, self._manifest.skills.get(name)
        if entry and place.is_dir() and not place.is_symlink() and self._added_files(name):
            return False
        if entry:
            self._delete(name)
        return not os.path.lexists(place)

    def _delete(self, name: str) -> None:
        place = self.path / name
        if place.is_symlink():
            place.unlink()
        elif place.is_dir() and self._added_files(name):
            for file in self._our_files(name):
                (place / file).unlink(missing_ok=True)
        elif place.is_dir():
            # In one step, since half a copy would read as edited.
            shutil.rmtree(place.rename(temporary_beside(place)))

    def _our_files(self, name: str) -> set[str]:
        """Also those of an update that was cut short."""
        place, packaged = self.path / name, _digests(GUIDES / name)
        renewed = (file for file, digest in packaged.items() if _digest(place / file) == digest)
        files = {*self._manifest.skills[name].files, *renewed, *filter(is_temporary, os.listdir(place))}
        return {file for file in files if (place / file).is_symlink() or not (place / file).is_dir()}

    def _added_files(self, name: str) -> set[str]:
        return set(os.listdir(self.path / name)) - self._our_files(name)

    def _create(self, name: str, mode: Mode) -> None:
        """The manifest comes first, so that a kill leaves nothing of ours unrecorded."""
        guide, place = GUIDES / name, self.path / name
        if not self.path.exists():
            self._manifest.made_folders = 1 if self.path.parent.exists() else 2
            self.path.mkdir(parents=True)
        copies = mode == "copy"
        self._manifest.skills[name] = (
            _Entry(mode, _digests(guide)) if copies else _Entry(mode, target=str(guide))
        )
        self._save()
        if not copies:
            place.symlink_to(guide, target_is_directory=True)
            return
        staged = Path(temporary_beside(place))
        staged.mkdir()
        try:
            for file in self._manifest.skills[name].files:
                shutil.copyfile(guide / file, staged / file)
            staged.rename(place)
        finally:
            shutil.rmtree(staged, ignore_errors=True)

    def _refresh_copy(self, name: str) -> None:
        guide, place, packaged = GUIDES / name, self.path / name, _digests(GUIDES / name)
        for file in (*packaged, *self._manifest.skills[name].files):
            # Writing would follow a link to a file that is not ours.
            if file not in packaged or (place / file).is_symlink():
                (place / file).unlink(missing_ok=True)
        for file in packaged:
            write_file(place / file, read_bytes(guide / file))
        self._manifest.skills[name] = _Entry("copy", packaged)
        self._save()

    def _save(self) -> None:
        path = self.path / MANIFEST
        if self._manifest.skills:
            write_file(path, msgspec.json.format(msgspec.json.encode(self._manifest, order="sorted")) + b"\n")
            return
        path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            for folder in list(path.parents)[: self._manifest.made_folders]:
                folder.rmdir()


def _read_manifest(path: Path) -> _Manifest:
    if not os.path.lexists(path):
        return _Manifest()
    text = read_text(path, _FILE_LIMIT)
    try:
        version = msgspec.json.decode(text, type=_Versioned).version
        if version > VERSION:
            raise InputError(f"{path} has format version {version}, from a newer ktui.", "Update ktui.")
        return msgspec.json.decode(text, type=_Manifest)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged: {error}.",
            f"Nothing was changed. Restore it, or delete it with the {_PREFIX}* folders beside it.",
        ) from error


def _digests(guide: Path) -> dict[str, str]:
    return {path.name: digest for path in sorted(guide.glob("[!._]*")) if (digest := _digest(path))}


def _digest(path: Path) -> str | None:
    """Git may change line ends, which is no edit."""
    if not os.path.lexists(path):
        return None
    try:
        return hashlib.sha256(read_bytes(path, _FILE_LIMIT).replace(b"\r\n", b"\n")).hexdigest()
    except InputError:
        return "unreadable"


@contextlib.contextmanager
def _writing(place: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot change {place}: {error.strerror}.") from error
