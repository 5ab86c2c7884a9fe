"""What a host can do with Ascend's tools."""

from collections.abc import Iterable, Iterator, Mapping

from ktui.hosts.host import Host
from ktui.model.inventory import HostInventory, Obstacle, PackageSpec
from ktui.vendors.ascend import tools
from ktui.vendors.features.inventory import Inventory, needs, release


class AscendInventory(Inventory):
    tools = (tools.CANN, tools.BISHENG, tools.MSPROF, tools.MSAICERR, tools.NPU_SMI)
    packages = (
        PackageSpec("torch_npu", "torch's Ascend device", "Run `pip install torch-npu`, in torch's version."),
    )

    def obstacles(self, host: Host, found: HostInventory) -> Mapping[str, Iterable[Obstacle]]:
        device = self.needs_device(found)
        lower = self.needs_language(found)
        build = [*lower, *needs(found, "CANN", "bisheng")]
        run = [*build, *device, *needs(found, "torch_npu"), *_torch_mismatch(found)]
        profiler = [*device, *needs(found, "msprof")]
        return {
            "lower": lower,
            "build": build,
            "run": run,
            "profile": self.if_offered("profiler", profiler),
            "trace": self.if_offered(
                "trace_capture", profiler, "It opens what `msprof op simulator` records."
            ),
            # There is no debugger to drive: kernels print, and leave a dump when they fail.
            "debug": [*run, *_dump_obstacles(found)],
        }


def _torch_mismatch(found: HostInventory) -> Iterator[Obstacle]:
    torch, plugin = found.tool("torch").version, found.tool("torch_npu").version
    if torch and plugin and release(torch)[:2] != release(plugin)[:2]:
        yield Obstacle(f"torch_npu {plugin} does not match torch {torch}. Install the same version of both.")


def _dump_obstacles(found: HostInventory) -> Iterator[Obstacle]:
    cann = found.tool("CANN")
    if cann.found:
        yield from needs(found, "msaicerr", purpose="Reading an exception dump")
    if release(cann.version) and release(cann.version) < (9, 3):
        yield Obstacle(f"Exception dumps need CANN 9.3, and this is {cann.version}.", blocks=False)


FEATURE = AscendInventory
