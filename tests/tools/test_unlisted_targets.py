"""A GPU that is not in the table of targets still works."""

from types import SimpleNamespace

import pytest

from ktui.languages.tilelang.onhost.targets import choose_target
from ktui.model.errors import InputError
from ktui.model.fit import LaunchLimits
from ktui.model.request import BackendSpec, TargetSpec
from ktui.vendors import find_target


@pytest.mark.parametrize(
    ("name", "vendor", "shared_kib"),
    [
        ("gfx1151", "amd", 64),
        ("gfx950:xnack-", "amd", 160),
        ("sm_100f", "nvidia", 227),
        ("sm_130", "nvidia", 0),
    ],
)
def test_a_target_is_described_from_its_name(name, vendor, shared_kib):
    target = find_target(name)
    assert (target.vendor, target.memory_limits.get("shared", 0)) == (vendor, shared_kib * 1024)
    assert name in target.codegen.values()


@pytest.mark.parametrize("name", ["sm_9", "sm_80a", "gfx", "gfx942:fast", "h100"])
def test_a_misspelled_target_is_still_refused(name):
    with pytest.raises(InputError, match="Unknown target"):
        find_target(name)


@pytest.mark.parametrize(("arch", "limits"), [("gfx942:xnack-", {"shared": 5}), ("gfx1151", {})])
def test_a_scripts_own_target_gets_its_runtimes_compiler(arch, limits):
    backend = BackendSpec(".hsaco")
    listed = TargetSpec("gfx942", {"kind": "hip"}, backend, limits=LaunchLimits("gfx942", {"shared": 5}))
    request = SimpleNamespace(default_target=listed, force_target=False, targets=(listed,))
    chosen = choose_target(request, {"kind": "hip", "mcpu": arch}, SimpleNamespace(text=""))
    assert (chosen.name, chosen.backend, chosen.limits.memory_bytes) == (arch, backend, limits)
