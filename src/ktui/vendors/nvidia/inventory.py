"""What a host can do with NVIDIA's tools."""

from collections.abc import Iterable, Iterator, Mapping

from ktui.hosts.host import Host
from ktui.model.errors import SubjectError
from ktui.model.inventory import HostInventory, Obstacle
from ktui.vendors.features.inventory import Inventory, needs, release
from ktui.vendors.nvidia import tools
from ktui.vendors.nvidia.onhost.properties import DriverFacts, driver_facts

_CAP_SYS_ADMIN, _CAP_PERFMON = 1 << 21, 1 << 38
_FIRST_CUDA = {"sm_89": "11.8", "sm_90a": "12.0", "sm_100a": "12.8", "sm_103a": "12.9", "sm_120a": "12.8"}
_FIRST_NCU = {"sm_89": "2022.3", "sm_90a": "2022.3", "sm_100a": "2025.1", "sm_120a": "2025.1"}
_CUDA_OF_NCU = (((2025, 3), 13), ((2022, 4), 12))
"""The CUDA generation whose driver each release, and every later one, needs."""


class NvidiaInventory(Inventory):
    tools = (
        tools.NVCC,
        tools.PTXAS,
        tools.NVRTC,
        tools.NCU,
        tools.NSYS,
        tools.NVDISASM,
        tools.CUOBJDUMP,
        tools.COMPUTE_SANITIZER,
        tools.CUDA_GDB,
        tools.NVIDIA_SMI,
    )

    def obstacles(self, host: Host, found: HostInventory) -> Mapping[str, Iterable[Obstacle]]:
        device = self.needs_device(found)
        driver = DriverFacts() if device else _driver_facts(host)
        lower = self.needs_language(found)
        compiler = [] if found.tool("nvrtc").found else needs(found, "nvcc")
        build = [*lower, *compiler, *_older_than_device(found, "nvcc", _FIRST_CUDA)]
        run = [*build, *device, *_runtime_mismatches(found, driver.cuda)]
        counters = [] if device else [*_counter_access(driver), *_ncu_mismatch(found, driver.cuda)]
        sanitizer = needs(found, "compute-sanitizer", purpose="Finding bad accesses")
        return {
            "lower": lower,
            "build": build,
            "run": run,
            "profile": [*device, *needs(found, "ncu"), *counters],
            # The timeline's probes are compiled into the kernel, and need no tool.
            "trace": run,
            "debug": [*device, *needs(found, "cuda-gdb"), *sanitizer],
        }


def _driver_facts(host: Host) -> DriverFacts:
    try:
        return host.call(driver_facts(), timeout=10)
    except SubjectError:
        return DriverFacts()


def _older_than_device(found: HostInventory, name: str, first: Mapping[str, str]) -> Iterator[Obstacle]:
    version = found.tool(name).version
    for device in found.devices:
        if release(version) and release(version) < release(needed := first.get(device.arch or "")):
            yield Obstacle(
                f"{name} {version} is too old for {device.arch}, which needs {needed}.", blocks=False
            )


def _runtime_mismatches(found: HostInventory, supported: str | None) -> Iterator[Obstacle]:
    torch = found.tool("torch")
    if torch.found and "cuda" not in torch.built_with:
        yield Obstacle(f"torch {torch.version} was built without CUDA. Install a CUDA build.")
    # A driver runs any release of its own generation.
    for name, version in (("torch", torch.built_with.get("cuda")), ("nvcc", found.tool("nvcc").version)):
        if supported and release(version)[:1] > release(supported)[:1]:
            yield Obstacle(
                f"{name} is for CUDA {version}, but the driver supports only {supported}. "
                f"Update the driver, or use an older {name}."
            )


def _ncu_mismatch(found: HostInventory, supported: str | None) -> Iterator[Obstacle]:
    version = found.tool("ncu").version
    needed = next((cuda for first, cuda in _CUDA_OF_NCU if release(version) >= first), 0)
    if supported and release(supported)[0] < needed:
        text = (
            f"ncu {version} is for CUDA {needed}, but the driver supports only {supported}. Try an older ncu."
        )
        yield Obstacle(text, blocks=False)
    yield from _older_than_device(found, "ncu", _FIRST_NCU)


def _counter_access(driver: DriverFacts) -> Iterator[Obstacle]:
    if int(driver.capabilities or "0", 16) & (_CAP_SYS_ADMIN | _CAP_PERFMON):
        return
    if driver.admin_only == "1":
        yield Obstacle(
            "The driver keeps its counters for administrators (RmProfilingAdminOnly: 1). The host's owner "
            "can set NVreg_RestrictProfilingToAdminUsers=0, or give the container SYS_ADMIN."
        )
    elif driver.admin_only is None:
        yield Obstacle("The driver does not say whether this user may read its counters.", blocks=False)


FEATURE = NvidiaInventory
