from pathlib import Path

from ktui.model.location import Location
from ktui.model.script import Script
from ktui.workbench.diagnosis import EXTENSION
from ktui.workbench.kernels import build_script

PLANTED = Path(__file__).with_name("planted.py")
UNSAFE = Path(__file__).with_name("unsafe.py")

# The name of the pattern, the kernel's arguments and the script's.
PLANTED_BUGS = [
    ("one-tile", {"bug": "tile"}, ()),
    ("ragged-edge", {"bug": "edge"}, ("--size", "104")),
    ("accumulation", {"accum": "float16"}, ("--size", "64", "-k", "2048")),
]


def script(path=PLANTED, *args, **overrides):
    return Script(Location(str(path)), args=args, overrides=overrides)


def run_diagnosed(bench, script):
    build = build_script(bench, script, run=True, extensions=[EXTENSION], passes=False, binaries=False)
    return build.kernels[0]


def line_with(path, text):
    return next(number for number, line in enumerate(path.read_text().splitlines(), 1) if text in line)
