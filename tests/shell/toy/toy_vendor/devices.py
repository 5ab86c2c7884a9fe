from ktui.model.device import Device
from ktui.vendors.features.devices import Devices


class ToyDevices(Devices):
    def read(self, host):
        count = host.call("toy_vendor.onhost:count_devices", {})
        return [
            Device("toy", index, f"Toy Accelerator {index}", "toy1", load_percent=42)
            for index in range(count)
        ]


FEATURE = ToyDevices
