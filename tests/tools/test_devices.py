import getpass
import os
import time

import pytest

from ktui.model.device import Device
from ktui.model.errors import UnavailableError
from ktui.vendors import find_vendor
from ktui.vendors.amd.devices import AmdDevices
from ktui.vendors.features.devices import Devices
from ktui.workbench.tools.devices import device_properties, sampling
from tests.tools.standins import bench_with, nvidia_smi, program, recorded, replaying


def read(vendor, tools):
    with bench_with(tools) as bench:
        return find_vendor(vendor).feature(Devices).read(bench.host())


def test_nvidia_names_the_user(tmp_path):
    (device,) = read("nvidia", {"nvidia-smi": nvidia_smi(tmp_path)})
    assert (device.arch, device.uuid, device.load_percent) == ("sm_90a", "GPU-aaaa", 37)
    assert [(each.pid, each.user) for each in device.processes] == [(os.getpid(), getpass.getuser())]


def test_an_old_nvidia_driver_gives_its_full_report(tmp_path):
    refusal = "echo 'Field \"compute_cap\" is not a valid field to query.'; exit 2"
    body = f'if [ "$1" = -q ]; then cat {recorded("nvidia-smi/h100-q-x.xml")}; else {refusal}; fi'
    (device,) = read("nvidia", {"nvidia-smi": program(tmp_path / "smi", body)})
    assert (device.arch, device.temperature_celsius) == ("sm_90a", 45)


def test_a_broken_nvidia_driver_is_named(tmp_path):
    path = program(
        tmp_path / "smi", "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18"
    )
    with pytest.raises(UnavailableError, match="version mismatch"):
        read("nvidia", {"nvidia-smi": path})
    assert (
        read("nvidia", {"nvidia-smi": program(tmp_path / "smi", "echo No devices were found; exit 6")}) == []
    )


def test_amd_falls_back_to_amd_smi(tmp_path):
    tools = {
        "rocminfo": replaying(tmp_path / "info", {"*": recorded("rocminfo/amd-gpu-6.2.4-rocminfo.txt")}),
        "rocm-smi": program(
            tmp_path / "old", f"cat {recorded('rocm-smi/amd-gpu-6.2.4-rocm-smi.json')}; exit 2"
        ),
        "amd-smi": replaying(tmp_path / "new", {"metric*": recorded("amd-smi/metric-power-rocm6.1.json")}),
    }
    (device,) = read("amd", tools)
    assert (device.arch, device.power_watts, device.source) == ("gfx1101", 53, "rocminfo, rocm-smi")
    program(tmp_path / "old", "echo deprecated; exit 1")
    (device,) = read("amd", tools)
    assert (device.arch, device.power_watts, device.source) == ("gfx1101", 10, "rocminfo, amd-smi")


def test_ascend(tmp_path):
    stem = recorded("npu-smi/ai-server_atlas-800-training-server_model-9010_version-24.1.RC2")
    path = replaying(tmp_path / "npu-smi", {"info": f"{stem}.txt", "*-m": f"{stem}_mapping.txt"})
    devices = read("ascend", {"npu-smi": path})
    assert [(each.name, each.arch, len(each.processes)) for each in devices] == [
        ("Ascend 910A", "ascend", 4)
    ] * 8


def test_ascend_properties_come_from_cann(tmp_path, monkeypatch):
    folder = tmp_path / "aarch64-linux/data/platform_config"
    folder.mkdir(parents=True)
    (folder / "Ascend910B3.ini").write_text(
        "[SoCInfo]\nai_core_cnt=20\n[AICoreSpec]\nub_size=196608\nl1_size=524288"
    )
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    chips = [Device("ascend", 0, "x", target_id=model) for model in ("Ascend910B3", "Ascend310")]
    with bench_with({}) as bench:
        described = find_vendor("ascend").feature(Devices).describe(bench.host(), chips)
    assert [device_properties(each) for each in described] == [
        ["Ascend910B3", "20 AI Cores", "UB 192 KiB", "L1 512 KiB"],
        ["Ascend310"],
    ]


def test_sampling_follows_sysfs_until_the_block_ends(bench, tmp_path, monkeypatch):
    sensors = tmp_path / "0000:03:00.0/hwmon/hwmon4"
    sensors.mkdir(parents=True)
    for name, value in {"freq1_input": 2100e6, "power1_average": 702e6, "temp2_input": 61e3}.items():
        (sensors / name).write_text(f"{value:.0f}\n")
    monkeypatch.setattr(AmdDevices, "sysfs", str(tmp_path))

    def wait_for(clock):
        deadline = time.monotonic() + 60
        while not (log.samples and log.samples[-1].clock_mhz == clock):
            assert time.monotonic() < deadline
            time.sleep(0.01)

    with sampling(bench, None, Device("amd", 0, "MI300X", pci_address="0000:03:00.0")) as log:
        wait_for(2100)
        (sensors / "freq1_input").write_text("1400000000\n")
        wait_for(1400)
    assert log.summary() == "1400-2100 MHz, up to 702 W"
    record = log.record()
    assert record["temperature_celsius"]["median"] == 61 and "memory_clock_mhz" not in record
    bench.host().run(["sleep", "0.1"])
    assert log.record() == record


@pytest.mark.parametrize(
    "device", [None, Device("nvidia", 0, "H100"), Device("amd", 0, "x", pci_address="none")]
)
def test_sampling_without_sensors_is_empty(bench, device):
    with sampling(bench, None, device) as log:
        pass
    assert (log.summary(), log.record()) == ("", {"samples": 0})
