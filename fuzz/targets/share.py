"""`.ktui` files, the records inside them, and the manifest of installed skills."""

import io
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import msgspec

from fuzz.target import NOWHERE, ROOT, Target, files
from fuzz.targets.tuning import show_kernel, show_sweep
from ktui.agent import skills
from ktui.analysis.passes.steps import steps_of
from ktui.api import steps, summaries
from ktui.model.kernel import Build
from ktui.model.share import Part, Share
from ktui.model.task import Task
from ktui.workbench.files.kinds.share import MANIFEST, ZIP_MAGIC
from ktui.workbench.passes.queries import step_record
from ktui.workbench.share import archive, records

STORED = ROOT / "tests/share/data"
_LONG = 200


def shares() -> list[bytes]:
    """An archive, and its manifest, which the target wraps so that the checksum holds."""
    whole = archive.encode(
        Share((Part("binary", "k.co", "saxpy", {"k.co": b"code"}),), {"ktui": "1"}, "2026-01-01")
    )
    with zipfile.ZipFile(io.BytesIO(whole)) as opened:
        return [whole, opened.read(opened.namelist()[0])]


def _share(data: bytes) -> None:
    if not data.startswith(ZIP_MAGIC):
        with zipfile.ZipFile(wrapped := io.BytesIO(), "w") as file:
            file.writestr(MANIFEST, data)
            file.writestr("1/k.co", b"code")
        data = wrapped.getvalue()
    archive.decode(data, "t", Task())


def saved_records(kind: str) -> list[bytes]:
    """Those of the shares that the tests keep, with their long texts and lists cut short."""
    saved = (archive.decode(path.read_bytes(), "", Task()) for path in sorted(STORED.rglob("*.ktui")))
    found = (part.files[part.name] for share in saved for part in share.parts if part.kind == kind)
    return [msgspec.msgpack.encode(_shortened(msgspec.msgpack.decode(data))) for data in found]


def _shortened(value, key=""):
    if isinstance(value, dict):
        return {name: _shortened(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_shortened, value[:2] if key in ("passes", "links") else value))
    return value[:_LONG] if isinstance(value, str) or key == "data" else value


def _record(kind: str, data: bytes) -> None:
    found = records.read_record(Part(kind, "k", "", {"k": data}), NOWHERE)
    if not isinstance(found, Build):
        show_sweep(found)
        return
    records.build_files(found)
    build = records.disarmed(found, Path("nowhere"), "")
    summaries.build_summary(build)
    msgspec.json.encode(steps.outcome_record(build))
    for kernel in build.kernels:
        show_kernel(kernel)
        for step in steps_of(kernel):
            step_record(kernel, step)


def _skills(data: bytes) -> None:
    with tempfile.TemporaryDirectory() as home:
        (place := Path(home, "agent/skills")).mkdir(parents=True)
        (place / skills.MANIFEST).write_bytes(data)
        (place / "ktui-example").mkdir()
        (place / "ktui-example/SKILL.md").write_text("A guide of an earlier release.\n")
        (place / "theirs").touch()
        folder = skills.SkillFolder(place)
        for name in folder.recorded:
            folder.update(name, force=True)
        for name in folder.recorded:
            folder.remove(name, force=True)
        assert (place / "theirs").exists()


def manifests() -> list[bytes]:
    link = b'{"version": 1, "made_folders": 2, "skills": {"ktui-lds-banks": {"mode": "link", "target": "x"}}}'
    return [*files(f"tests/share/data/v1/skills/{skills.MANIFEST}"), link]


TARGETS = {
    "share": Target(_share, shares),
    "share_build": Target(partial(_record, "build"), partial(saved_records, "build")),
    "share_sweep": Target(partial(_record, "sweep"), partial(saved_records, "sweep")),
    "skills": Target(_skills, manifests),
}
