import pytest

from ktui.model.device import Device, DeviceProcess
from ktui.model.errors import UnavailableError
from ktui.model.kernel import Timing
from ktui.workbench.kernels.placement import choose
from ktui.workbench.kernels.summary import timing_spans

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


def test_an_absent_device_lists_the_others():
    with pytest.raises(UnavailableError, match=r"(?s)no device 7.*2 \(H100\)"):
        choose(DEVICES, {}, "7")


def test_times_are_compared_only_when_taken_alike():
    def said(now, before):
        return "".join(text for text, _ in timing_spans(now, before))

    def timing(ms, inputs="fp16[8]"):
        return Timing(ms, 0.001, 50, "H100", "events", inputs, flops=10**9)

    assert said(timing(0.5), timing(1.0)) == "500 µs ±0.2%  2 TFLOP/s  -50.0% since last save"
    assert "same as last save" in said(timing(1.001), timing(1.0))
    assert "last save" not in said(timing(0.5), timing(1.0, "fp16[16]"))
