"""What a host can do with Ascend's tools."""

from collections.abc import Iterable, Iterator, Mapping

from ktui.hosts.host import Host
from ktui.model.inventory import HostInventory, PackageSpec, entry_points
from ktui.vendors.ascend import tools
from ktui.vendors.features.inventory import Inventory, Obstacle, needs, needs_tilelang, release

_IN_TILELANG = entry_points(
    "Ascend",
    {
        "tilelang.ascend.language.print": "Print a value or a buffer from an Ascend kernel",
        "tilelang.ascend.language.device_assert": "Stop an Ascend kernel when a condition fails",
        "tilelang.ascend.callback.register_ascend_postproc": "Read or rewrite the Ascend C source",
        "TILELANG_ASCEND_PROFILE": "Set to 1 to mark kernel calls in CANN's profiles",
    },
)
_DUMP_READER = "tilelang.tools.ascend_exception_dump_bin"
_IN_THE_FORK = entry_points(
    "Ascend",
    {
        "T.printf": "Print formatted text from an AI Core",
        "T.dump_tensor": "Print a tensor from an AI Core, tagged with a number",
        "tilelang.engine.callback.register_ascend_postproc": "Read or rewrite the Ascend C source",
        "PassConfigKey.TL_ASCEND_AUTO_SYNC": "Insert every synchronisation, to rule out a missing one",
        "PassConfigKey.TL_ASCEND_EXCEPTION_DUMP": "Save a kernel's tensors on an AI Core exception",
        f"{_DUMP_READER}.parse_exception_dump": "Read the latest exception dump as arrays",
        f"{_DUMP_READER}.read_msaicerr_bin": "Read one tensor that msaicerr split from a dump",
    },
    project="TileLang-Ascend",
)


class AscendInventory(Inventory):
    tools = (tools.CANN, tools.BISHENG, tools.MSPROF, tools.MSAICERR, tools.NPU_SMI)
    packages = (
        PackageSpec("torch_npu", "torch's Ascend device", "Run `pip install torch-npu`, in torch's version."),
    )
    entry_points = (*_IN_TILELANG, *_IN_THE_FORK)

    def obstacles(self, host: Host, found: HostInventory) -> Mapping[str, Iterable[Obstacle]]:
        device = self.needs_device(found)
        lower = needs_tilelang(found)
        if not any(obstacle.blocks for obstacle in lower) and not any(
            point.found for point in found.entry_points if point.topic == "Ascend"
        ):
            lower.append(Obstacle("This TileLang has no Ascend back end. Install 0.1.15 or newer."))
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
