"""What a host can do with AMD's tools."""

from collections.abc import Iterable, Iterator, Mapping

from ktui.hosts.host import Host
from ktui.model.inventory import HostInventory, Obstacle
from ktui.vendors.amd import tools
from ktui.vendors.features.inventory import Inventory, needs, release
from ktui.worker.jobs.devices import denied

_FIRST_ROCM = {"gfx942": "6.0", "gfx950": "7.0", "gfx1200": "6.4", "gfx1201": "6.4"}


class AmdInventory(Inventory):
    tools = (
        tools.HIPCC,
        tools.CLANG,
        tools.LLVM_MC,
        tools.LLVM_OBJDUMP,
        tools.LLD,
        tools.ZIG,
        tools.ROCPROFV3,
        tools.ROCPROFV3_ATT,
        tools.TRACE_DECODER,
        tools.ROCGDB,
        tools.ROCMINFO,
        tools.AMD_SMI,
        tools.ROCM_SMI,
    )

    def obstacles(self, host: Host, found: HostInventory) -> Mapping[str, Iterable[Obstacle]]:
        device = self.needs_device(found)
        if host.call(denied("/dev/kfd")):
            device.append(Obstacle("This user may not open /dev/kfd. Join the render and video groups."))
        lower = self.needs_language(found)
        build = [*lower, *needs(found, "hipcc")]
        tracer = needs(found, "rocprofv3") or needs(found, "rocprofv3-att")
        return {
            "lower": lower,
            "build": build,
            "run": [*build, *device, *_mismatches(found)],
            "profile": self.if_offered(
                "profiler", [*device, *needs(found, "rocprofv3")], "Capture a thread trace instead."
            ),
            "trace": [*device, *tracer, *needs(found, "rocprof-trace-decoder")],
            "debug": [*device, *needs(found, "rocgdb")],
        }


def _mismatches(found: HostInventory) -> Iterator[Obstacle]:
    torch, hipcc = found.tool("torch"), found.tool("hipcc").version
    built_for = torch.built_with.get("hip")
    if torch.found and not built_for:
        yield Obstacle(f"torch {torch.version} was built without ROCm. Install a ROCm build.")
    if built_for and hipcc and release(built_for)[:1] != release(hipcc)[:1]:
        yield Obstacle(f"torch was built for HIP {built_for}, but hipcc is {hipcc}.", blocks=False)
    for device in found.devices:
        if release(hipcc) and release(hipcc) < release(needed := _FIRST_ROCM.get(device.arch or "")):
            yield Obstacle(f"hipcc {hipcc} is too old for {device.arch}, which needs {needed}.", blocks=False)


FEATURE = AmdInventory
