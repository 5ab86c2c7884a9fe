import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktui.model.errors import UnavailableError
from ktui.vendors.amd.devices import amd_smi, pair, rocm_smi, rocminfo
from ktui.vendors.amd.devices.spelling import gfx_name
from ktui.vendors.ascend.devices import npu_smi
from ktui.vendors.nvidia.devices import smi
from ktui.workbench.tools.devices import device_properties, short_name
from tests.tools.standins import H100_ROW, recorded

KIB, MIB = 2**10, 2**20
PARSERS = {
    "nvidia-smi": smi.parse_report,
    "rocminfo": rocminfo.parse,
    "rocm-smi": rocm_smi.parse,
    "amd-smi": amd_smi.parse,
    "npu-smi": npu_smi.parse,
}


def text(relative):
    return recorded(relative).read_text()


def outputs(tool):
    return [file for file in sorted(recorded(tool).iterdir()) if "_mapping" not in file.name]


def npu(part, mapped=True):
    (file,) = [file for file in outputs("npu-smi") if part in file.name]
    return npu_smi.parse(
        file.read_text(), file.with_stem(f"{file.stem}_mapping").read_text() if mapped else ""
    )


@pytest.mark.parametrize("tool", PARSERS)
def test_every_recording_parses_whatever_surrounds_it(tool):
    assert outputs(tool)
    for file in outputs(tool):
        original = file.read_text()
        devices = PARSERS[tool](original)
        assert devices and all(device.name for device in devices), file
        assert all(short_name(device) for device in devices)
        assert PARSERS[tool](original.replace("\n", "\r\n")) == devices
        assert PARSERS[tool](f"WARNING: [low power] {{state}}\n\n{original}\n") == devices


def test_nvidia_report():
    (device,) = smi.parse_report(text("nvidia-smi/h100-q-x.xml"))
    assert (short_name(device), device.arch, device.pci_address) == ("H100 80GB", "sm_90a", "0000:00:06.0")
    assert (device.load_percent, device.temperature_celsius, device.power_watts) == (2, 45, 101.43)
    assert (device.memory_used_bytes, device.memory_total_bytes) == (0, 81559 * MIB)
    assert (device.clock_mhz, device.memory_clock_mhz, device.warnings) == (1980, 2619, ())


def test_nvidia_report_with_a_slowdown_and_a_process():
    fields = "<pid>7</pid><process_name>a</process_name><used_memory>3 MiB</used_memory>"
    process = f"<process_info>{fields}</process_info>"
    report = text("nvidia-smi/h100-q-x.xml").replace("<processes>", f"<processes>{process}")
    (device,) = smi.parse_report(
        report.replace("reason_sw_power_cap>Not Active", "reason_sw_power_cap>Active")
    )
    assert device.warnings == ("clocks held down by the power limit",)
    assert [(each.pid, each.name, each.memory_bytes) for each in device.processes] == [(7, "a", 3 * MIB)]


@pytest.mark.parametrize(
    ("capability", "arch"),
    [("9.0", "sm_90a"), ("8.0", "sm_80"), ("10.0", "sm_100a"), ("12.1", "sm_120"), ("[N/A]", None)],
)
def test_nvidia_arch_is_a_target(capability, arch):
    assert smi.parse_table(H100_ROW.replace(" 9.0,", f" {capability},"))[0].arch == arch


def test_nvidia_unknown_figures_are_not_zero():
    row = (
        H100_ROW.replace(" 37,", " [N/A],")
        .replace("101.43", "[Not Supported]")
        .replace("Disabled", "Enabled")
    )
    apps = "GPU-aaaa, 5, [N/A], run, a, b\nGPU-bbbb, 6, 1, other\nGPU-aaaa, 8, 2, [Not Found]"
    (device,) = smi.add_processes(smi.parse_table(row), apps)
    assert (device.load_percent, device.power_watts) == (None, None)
    assert device.warnings == ("split into MIG instances",)
    assert [(p.pid, p.name, p.memory_bytes) for p in device.processes] == [
        (5, "run, a, b", None),
        (8, "", 2 * MIB),
    ]


def test_rocminfo_and_rocm_smi_make_one_device():
    agents = rocminfo.parse(text("rocminfo/amd-gpu-6.2.4-rocminfo.txt"))
    (device,) = pair(agents, rocm_smi.parse(text("rocm-smi/amd-gpu-6.2.4-rocm-smi.json")))
    assert (short_name(device), device.load_percent, device.memory_used_bytes) == (
        "RX 7800 XT",
        100,
        11615076352,
    )
    assert " · ".join(device_properties(device)) == (
        "gfx1101 · 60 CUs · wave 32 · LDS 64 KiB · L1 32 KiB · L2 4 MiB · L3 64 MiB · "
        "PCI 0000:03:00.0 · driver 6.2.4"
    )


def test_hygon():
    agents = rocminfo.parse(text("rocminfo/hygon-gpu-24.04.3-rocminfo.txt"))
    (device,) = pair(agents, rocm_smi.parse(text("rocm-smi/hygon-gpu-24.04.3-rocm-smi.json")))
    assert (device.arch, device.target_id, device.wave_size) == ("gfx928", "gfx928:sramecc+:xnack-", 64)
    assert (device.load_percent, device.memory_total_bytes, device.shared_bytes) == (0, 65520 * MIB, 64 * KIB)


def test_amd_devices_are_numbered_as_hip_numbers_them():
    cards = rocm_smi.parse(text("rocm-smi/mi100_rocm571.json"))
    (agent,) = rocminfo.parse(text("rocminfo/amd-gpu-6.2.4-rocminfo.txt").replace("768", str(0x1E00)))
    (device,) = pair([agent], cards[::-1])
    assert (device.index, device.pci_address, device.power_watts) == (0, "0000:1e:00.0", 39)


@pytest.mark.parametrize(
    ("name", "count", "short", "power", "clock"),
    [
        ("mi100_rocm571", 6, "MI100", 39, 300),
        ("mi100_rocm602", 4, "MI100", 36, 300),
        ("rx6700xt_rocm430", 1, "GPU 0x73df", 6, 500),
        ("rx6700xt_rocm602", 1, "RX 6700/6700 XT / 6800M", None, 500),
        ("rx6700xt_rocm612", 1, "RX 6700/6700 XT / 6800M", 6, 0),
        ("vega-10-XT", 1, "GPU 0x6861", 15, 1269),
    ],
)
def test_rocm_smi(name, count, short, power, clock):
    cards = rocm_smi.parse(text(f"rocm-smi/{name}.json"))
    assert (len(cards), short_name(cards[0]), cards[0].power_watts, cards[0].clock_mhz) == (
        count,
        short,
        power,
        clock,
    )
    assert all(card.memory_total_bytes > card.memory_used_bytes > 0 for card in cards)


def test_rocm_smi_places_processes_on_their_cards():
    report = text("rocm-smi/mi100_rocm571.json").replace(
        "mlir-cpu-runner, 0, 0,", "mlir-cpu-runner, 1, 4096,"
    )
    cards = rocm_smi.parse(
        report, "PID 9 is using 0 DRM device(s)\nPID 104225 is using 1 DRM device(s):\n3 \n===="
    )
    assert [(card.index, p.name, p.memory_bytes) for card in cards for p in card.processes] == [
        (3, "mlir-cpu-runner", 4096)
    ]


@pytest.mark.parametrize(
    ("printed", "name"),
    [("gfx11001", "gfx1101"), ("gfx9010", "gfx90a"), ("gfx1201", "gfx1201"), ("N/A", None)],
)
def test_gfx_names(printed, name):
    assert gfx_name(printed) == name


def test_amd_smi():
    (device,) = amd_smi.parse(text("amd-smi/metric-power-rocm6.1.json"))
    assert (device.power_watts, device.load_percent, device.arch, device.warnings) == (10, None, None, ())
    metric = {"gpu": 0, "power": "N/A", "temperature": {"edge": "N/A", "hotspot": {"value": 70, "unit": "C"}}}
    metric["mem_usage"] = {"used_vram": {"value": 283, "unit": "MB"}, "total_vram": "192 GB"}
    static = {"gpu": 0, "asic": {"market_name": "AMD Instinct MI300X", "target_graphics_version": "gfx942"}}
    listed = [
        {"process_info": "No running processes detected"},
        {"process_info": {"pid": 4, "name": "python"}},
    ]
    reports = ({"gpu_data": [metric]}, [static], [{"gpu": 0, "process_list": listed}])
    (device,) = amd_smi.parse(*map(json.dumps, reports))
    assert (short_name(device), device.arch, device.temperature_celsius) == ("MI300X", "gfx942", 70)
    assert (device.power_watts, device.memory_used_bytes, device.memory_total_bytes) == (
        None,
        283 * MIB,
        192 * 2**30,
    )
    assert [process.pid for process in device.processes] == [4]


def test_npu_smi():
    old = npu("1.0.0-1.0.10")
    assert [(each.index, each.temperature_celsius) for each in old] == [(0, 56), (1, 57), (2, 57), (3, 55)]
    assert (old[0].name, old[0].memory_used_bytes, old[0].pci_address) == (
        "Ascend 310",
        2703 * MIB,
        "0000:da:00.0",
    )
    assert [each.index for each in npu("1.0.11")] == [0, 1, 2, 3]
    assert [each.index for each in npu("1.0.11", mapped=False)] == [3, 4, 5, 6]
    assert [each.memory_total_bytes for each in npu("6.0.RC1")] == [32768 * MIB] * 8
    busy = npu("24.1")[3]
    assert (busy.name, busy.power_watts, busy.warnings) == ("Ascend 910A", 206.9, ("health: Warning",))
    assert [(p.pid, p.memory_bytes) for p in busy.processes] == [(37643 + 8 * n, 686 * MIB) for n in range(4)]


def test_npu_smi_with_two_chips_to_a_card():
    table = """
    | NPU   Name      | Health       | Power(W)  Temp(C)  Hugepages-Usage(page)|
    | Chip  Phy-ID    | Bus-Id       | AICore(%) Memory-Usage(MB) HBM-Usage(MB)|
    | 2     Ascend910 | OK           | -         41       0    / 0             |
    | 1     5         | 0000:97:00.0 | 12        0    / 0         56844/ 65536 |
    """
    (device,) = npu_smi.parse(table)
    assert (device.index, device.power_watts, device.temperature_celsius) == (5, None, 41)
    assert (device.load_percent, device.memory_used_bytes) == (12, 56844 * MIB)


@pytest.mark.parametrize("parse", [*PARSERS.values(), smi.parse_table])
@pytest.mark.parametrize("junk", ["", "Segmentation fault", "[" * 100_000, '{"card0": 3, "gpu_data": 1}'])
def test_other_text_is_refused_by_name(parse, junk):
    with pytest.raises(UnavailableError, match="cannot read what"):
        parse(junk)


@pytest.mark.parametrize("tool", PARSERS)
@given(data=st.data())
def test_damaged_output_is_read_or_refused(tool, data):
    original = data.draw(st.sampled_from(outputs(tool))).read_text()
    start = data.draw(st.integers(0, len(original)))
    patch = data.draw(st.text(max_size=8) | st.sampled_from(["N/A", "|", "9" * 5000, "\n", '"', "-", "/"]))
    damaged = original[:start] + patch + original[start + data.draw(st.integers(0, 200)) :]
    with contextlib.suppress(UnavailableError):
        for device in PARSERS[tool](damaged):
            assert isinstance(device.index, int) and short_name(device)
            assert all(device_properties(device))
