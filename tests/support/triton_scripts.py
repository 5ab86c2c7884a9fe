"""Scripts for the tests of Triton."""

import textwrap
from pathlib import Path

from ktui.model.location import Location
from ktui.model.script import Script
from tests.support import needs

_HEADER = "import torch\nimport triton\nimport triton.language as tl\n"


def write(folder, text, name="kernels.py", **options):
    """Writes the text below the usual imports."""
    needs.module("triton")
    (folder / name).write_text(_HEADER + textwrap.dedent(text))
    return Script(Location(str(folder / name)), **options)


def sample(name, **options):
    needs.module("triton")
    return Script(Location(str(needs.SAMPLES / f"triton_{name}.py")), **options)


def line_of(script, text):
    lines = Path(script.location.path).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def by_name(build):
    return {kernel.name: kernel for kernel in build.kernels}
