"""Finds NVIDIA's `ncu_report` on a host, and loads a report with it."""

import contextlib
import glob
import importlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple

from ktui.vendors.nvidia.onhost import ncu_framing
from ktui.worker.core.context import JobError

_INSTALLS = (
    "$CUDA_HOME/nsight-compute*",
    "$CONDA_PREFIX/nsight-compute*",
    "/usr/local/cuda*/nsight-compute*",
    "/opt/nvidia/nsight-compute/*",
    "/usr/local/NVIDIA-Nsight-Compute*",
    "/usr/lib/nsight-compute",
    "/usr/lib/*-linux-gnu/nsight-compute",
)
_AROUND_NCU = (".", "../..", "../nsight-compute*", "../nsight-compute/*")


class Opened(NamedTuple):
    places: list[tuple[Any, int]]
    """Each launch's range and its index there."""
    partial: str

    def action(self, index: int) -> Any:
        """Parses the launch, which is most of the cost of reading. `None` if it is damaged."""
        launches, position = self.places[index]
        return launches.action_by_idx(position)


def warm() -> None:
    with contextlib.suppress(JobError):
        import_library(None, search=False)


def import_library(ncu: str | None, search: bool = True) -> Any:
    """The package if it is installed, else the copy inside the newest Nsight Compute."""
    patterns = _install_patterns(ncu) if search else []
    folders = [
        found for pattern in patterns for found in sorted(glob.glob(pattern), key=_version, reverse=True)
    ]
    for folder in (None, *folders):
        sys.path[:0] = [folder] if folder else []
        try:
            return importlib.import_module("ncu_report")
        except (ImportError, OSError):
            del sys.path[: bool(folder)]
    raise JobError("unavailable", "ncu_report was not found.", looked_in=(sys.executable, *patterns))


@contextlib.contextmanager
def open_report(path: str, ncu: str | None, scratch: str) -> Iterator[Opened]:
    library = import_library(ncu)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        # The library goes by the suffix, so it is always handed a plain report under a plain name.
        plain = os.path.join(folder, "report.ncu-rep")
        results, partial = _prepare(path, plain)
        loaded = library.load_report(plain) if results else None
        ranges = [loaded.range_by_idx(i) for i in range(loaded.num_ranges())] if loaded is not None else []
        places = [(each, i) for each in ranges for i in range(each.num_actions())]
        if len(places) < results and not partial:
            partial = f"only {len(places)} of its {results} results could be read"
        yield Opened(places, partial)


def _prepare(path: str, plain: str) -> tuple[int, str]:
    """Puts the whole blocks of `path` at `plain`. Returns how many results they hold, and what was lost."""
    whole_stream = True
    with open(path, "rb") as source:
        if source.read(4) == ncu_framing.ZSTD_MAGIC:
            source.seek(0)
            with open(plain, "wb") as target:
                whole_stream = ncu_framing.decompress(source, target)
        else:
            os.symlink(path, plain)
    with open(plain, "rb") as file:
        head, size = file.read(4), os.path.getsize(plain)
        if head != ncu_framing.MAGIC and (whole_stream or len(head) == 4):
            raise JobError(
                "input", f"{path} is compressed, but what it holds is not an Nsight Compute report."
            )
        framing = ncu_framing.walk(file)
    if framing.whole_bytes == size:
        return framing.results, "" if whole_stream else "its compressed stream is not whole"
    if os.path.islink(plain):
        os.unlink(plain)
        shutil.copyfile(path, plain)
    os.truncate(plain, framing.whole_bytes)
    return (
        framing.results,
        f"nothing after byte {framing.whole_bytes:,} is whole",
    )


def _install_patterns(ncu: str | None) -> list[str]:
    programs = [os.path.realpath(os.path.expanduser(each)) for each in (ncu, shutil.which("ncu")) if each]
    near = [os.path.join(glob.escape(os.path.dirname(each)), way) for each in programs for way in _AROUND_NCU]
    roots = [os.path.normpath(os.path.expandvars(root)) for root in (*near, *_INSTALLS)]
    return list(dict.fromkeys(f"{root}/extras/python" for root in roots if "$" not in root))


def _version(folder: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", folder)]
