from types import SimpleNamespace

import pytest

from ktui.model.device import Device, DeviceProcess
from ktui.model.errors import UnavailableError
from ktui.vendors import find_vendor
from ktui.vendors.features.devices import Devices
from ktui.workbench.kernel.placement import choose

ROCR, HIP = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"
DEVICES = [
    Device("nvidia", 0, "H100", uuid="GPU-aa", load_percent=90, processes=(DeviceProcess(1),)),
    Device("nvidia", 1, "H100", uuid="GPU-bb", load_percent=20),
    Device("nvidia", 2, "H100", uuid="GPU-cc", load_percent=0),
]


@pytest.mark.parametrize(
    ("visible", "wanted", "index", "shown"),
    [
        (None, None, 2, "GPU-cc"),
        (None, "0", 0, "GPU-aa"),
        ("0,1", None, 0, None),
        ("GPU-b", None, 1, None),
        ("2,0", "1", 0, "0"),
    ],
)
def test_the_users_choice_comes_before_an_idle_device(visible, wanted, index, shown):
    placement = choose(DEVICES, {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}, wanted)
    assert (placement.device.index, placement.env.get("CUDA_VISIBLE_DEVICES")) == (index, shown)


@pytest.mark.parametrize("visible", ["", "-1"])
def test_hidden_devices_leave_the_preview(visible):
    assert choose(DEVICES, {"CUDA_VISIBLE_DEVICES": visible}, None).device is None


def amd_devices(count, source):
    return [Device("amd", n, f"card {n}", uuid="GPU-same", source=source) for n in range(count)]


@pytest.mark.parametrize(
    ("devices", "variables", "wanted", "name", "env"),
    [
        # rocminfo has applied ROCr's variable already, and numbers what is left from 0.
        (amd_devices(1, "rocminfo"), {ROCR: "3"}, None, "card 0", {}),
        (amd_devices(2, "rocminfo, rocm-smi"), {ROCR: "1,2"}, "1", "card 1", {HIP: "1"}),
        (amd_devices(4, "rocminfo"), {ROCR: "4,5,6,7", HIP: "2,3"}, "1", "card 3", {HIP: "3"}),
        (amd_devices(4, "rocm-smi"), {ROCR: "2,3"}, "1", "card 3", {HIP: "1"}),
        # Partitions share a UUID, and HIP before 6.2 takes none.
        (amd_devices(2, "rocminfo"), {}, "1", "card 1", {HIP: "1"}),
    ],
)
def test_hip_counts_among_the_devices_that_rocr_leaves(devices, variables, wanted, name, env):
    placement = choose(devices, variables, wanted)
    assert (placement.device.name, placement.env) == (name, env)


def test_cuda_counts_the_fastest_first_and_a_mig_id_is_on_its_own_gpu(monkeypatch):
    """The host is a stand-in for one with a T4 and a partitioned A100."""
    mixed = [Device("nvidia", 0, "T4", uuid="GPU-aa"), Device("nvidia", 1, "A100", uuid="GPU-bb")]
    listing = "GPU 0: T4 (UUID: GPU-aa)\nGPU 1: A100 (UUID: GPU-bb)\n  MIG 1g.5gb Device 0: (UUID: MIG-cc)\n"
    monkeypatch.setattr("ktui.vendors.nvidia.devices.ask", lambda *_: listing)
    host = SimpleNamespace(call=lambda *_, **__: ["GPU-bb", "GPU-aa"])

    def chosen(**variables):
        ordered = find_vendor("nvidia").feature(Devices).in_runtime_order(host, mixed, variables)
        return choose(ordered, variables, None).device.name

    assert chosen(CUDA_VISIBLE_DEVICES="0") == "A100"
    assert chosen(CUDA_VISIBLE_DEVICES="0", CUDA_DEVICE_ORDER="PCI_BUS_ID") == "T4"
    assert chosen(CUDA_VISIBLE_DEVICES="MIG-cc", CUDA_DEVICE_ORDER="PCI_BUS_ID") == "A100"


def test_an_absent_device_lists_the_others():
    with pytest.raises(UnavailableError, match=r"(?s)no device 7.*2 \(H100\)"):
        choose(DEVICES, {}, "7")
