from pathlib import Path

from ktui.model.kernel import Check, Resources, Timing
from ktui.model.location import Location
from ktui.model.script import Script
from ktui.model.tuning import Study, Trial
from ktui.workbench.correctness.diagnosis import EXTENSION
from ktui.workbench.kernel.building import build_script
from ktui.workbench.tuning.store import source_digests

PLANTED = Path(__file__).parents[1] / "correctness" / "planted.py"
UNSAFE = PLANTED.with_name("unsafe.py")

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


def timing(median_ms, spread_ms=0.0, method="events"):
    return Timing(median_ms, spread_ms, 50, "Test GPU", method, "float16[64×64]")


def trial(median_ms=None, status="ok", **config):
    """As a device would report it."""
    return Trial(
        config,
        {"threads": 128, **config},
        status,
        "measured",
        Resources(4096, 64, 0, {"shared": 4096}, 128),
        check=Check("pass" if status == "ok" else "unchecked"),
        timing=median_ms and timing(median_ms),
    )


def study(path, **fields):
    usual = {"device": "Test GPU", "versions": {"tilelang": "0.1.16"}, "shape": {"M": 64}}
    sources = source_digests({str(path): path.read_text()})
    return Study(str(path), "gemm", sources, "sm_90a", "measured", **{**usual, **fields})
