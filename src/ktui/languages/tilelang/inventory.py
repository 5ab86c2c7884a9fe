"""TileLang's means of debugging and analysis, and the versions that ktui is tested with."""

from collections.abc import Mapping

from ktui.languages.features.inventory import LanguageInventory
from ktui.model.inventory import EntryPoint, HostInventory, Obstacle
from ktui.vendors.features.inventory import release

TESTED = ((0, 1, 15), (0, 1, 16))
_DUMP_READER = "tilelang.tools.ascend_exception_dump_bin"


def _table(topic: str, uses: Mapping[str, str], project: str = "TileLang") -> tuple[EntryPoint, ...]:
    """Spells out a table of names and uses.

    `T.` is `tilelang.language`, `PassConfigKey.` that enum, and a name in capitals an environment variable.
    """

    def symbol(name: str) -> str:
        if name.isupper():
            return f"tilelang.env.Environment.{name}"
        if name.startswith("T."):
            return f"tilelang.language.{name[2:]}"
        return name if name.startswith("tilelang.") else f"tilelang.{name}"

    return tuple(EntryPoint(name, topic, use, symbol(name), project) for name, use in uses.items())


ENTRY_POINTS = (
    *_table(
        "In a kernel",
        {
            "T.print": "Print a value or a buffer from the device",
            "T.device_assert": "Stop the kernel when a condition fails",
        },
    ),
    *_table(
        "Passes",
        {
            "tilelang.lower": "Run every pass and generate source, bypassing the cache",
            "tilelang.tools.compile_only.compile_kernel_source": "Generate source with no device",
            "tilelang.tools.lower_trace.enable": "Save the IR around each pass of later builds",
            "tilelang.tools.lower_trace.disable": "Stop saving the IR",
            "tilelang.tools.lower_trace.lower_trace": "Trace a list of passes over one function",
            "tilelang.utils.pass_diff.pass_diff": "Show what a list of passes changes",
            "tilelang.tools.pass_visualizer.viewer.main": "Draw the block tree after each early pass",
            "tilelang.tools.pass_timing.PassTimingTool": "Time each pass",
            "tilelang.instrumentation.register_pass_instrumentation_tool": "Run your code around each pass",
            "PassConfigKey.TL_ENABLE_DUMP_IR": "Write the IR after each pass to a folder",
            "TL_LOWER_TRACE": "Set to terminal, html or both to trace every build",
            "TILELANG_PASS_DIFF": "Set to terminal, html or both to diff every pass",
            "TILELANG_PASS_PROFILE": "Set to 1 to print how long each pass takes",
        },
    ),
    *_table(
        "Analysis",
        {
            "tilelang.tools.Analyzer": "Estimate a kernel's FLOPs, traffic and time",
            "tilelang.tools.plot_layout": "Draw which thread holds each element of a layout",
            "tilelang.analysis.ASTPrinter": "Print the IR as a tree of nodes",
            "tilelang.analysis.LayoutVisual": "Show the layouts that were inferred",
            "tilelang.analysis.NestedLoopChecker": "Reject loops that may not be nested",
            "tilelang.analysis.FragmentLoopChecker": "Reject loops that index a fragment badly",
            "PassConfigKey.TL_LAYOUT_VISUALIZATION_ENABLE": "Show inferred layouts during a build",
            "PassConfigKey.TL_DEBUG_MERGE_SHARED_MEMORY_ALLOCATIONS": "Log how shared memory is packed",
            "tilelang.autodd.main": "Shrink a failing script to a small one that fails alike",
        },
    ),
    *_table(
        "Source lines",
        {
            "tilelang.ir.get_stmt_span": "The Python line behind an IR statement",
            "tilelang.ir.span_coverage": "Count the statements that still know their line",
            "tilelang.errors.enrich_error": "Add the offending source line to a compiler error",
            "TILELANG_EMIT_LINE_DIRECTIVES": "Map generated code to Python lines, for profilers",
            "TILELANG_ENABLE_IR_SPAN": "Set to 0 to stop recording lines in the IR",
        },
    ),
    *_table(
        "Generated code",
        {
            "JITKernel.get_kernel_source": "The generated device source",
            "JITKernel.get_host_source": "The generated launcher",
            "JITKernel.export_sources": "Write both sources to files",
            "JITKernel.export_library": "Write the built kernel as a shared library",
            "tilelang.engine.callback.register_metal_postproc": "Read or rewrite the Metal source",
        },
    ),
    *_table(
        "Check and time",
        {
            "JITKernel.get_profiler": "Get a Profiler that makes its own inputs",
            "Profiler.assert_allclose": "Compare a kernel with a reference function",
            "Profiler.assert_consistent": "Rerun a kernel and compare the results, to catch races",
            "Profiler.do_bench": "Time a kernel on made-up inputs",
            "tilelang.profiler.do_bench": "Time any function",
            "tilelang.utils.tensor.torch_assert_close": "Compare tensors, allowing a share of mismatches",
        },
    ),
    *_table(
        "Tuning",
        {
            "tilelang.autotune": "Decorate a jit function to search its configurations",
            "tilelang.autotuner.AutoTuner": "Search configurations from your own code",
            "tilelang.autotuner.set_autotune_inputs": "Tune on your own tensors",
            "tilelang.par_compile": "Compile many kernels at once",
        },
    ),
    *_table(
        "Cache and log",
        {
            "tilelang.disable_cache": "Rebuild every time, so that passes and hooks run",
            "tilelang.enable_cache": "Use the kernel cache again",
            "tilelang.set_log_level": "Choose how much TileLang logs",
            "TILELANG_DISABLE_CACHE": "Set to 1 to rebuild every time",
            "TILELANG_JIT_DIAGNOSTICS": "Set to 1 to log each phase of a build",
        },
    ),
    *_table(
        "NVIDIA",
        {
            "JITKernel.show_ptx": "Print a kernel's PTX",
            "JITKernel.export_ptx": "Write a kernel's PTX to a file",
            "JITKernel.show_sass": "Print a kernel's machine code",
            "JITKernel.export_sass": "Write a kernel's machine code to a file",
            "tilelang.register_cuda_postproc": "Read or rewrite the CUDA source before it is compiled",
            "tilelang.tools.cuda.iket.session": "Build kernels with in-kernel event tracing",
            "tilelang.tools.cuda.iket.mark": "Place a named event inside a traced kernel",
        },
    ),
    *_table(
        "AMD",
        {
            "JITKernel.resource_usage": "Registers, spills and LDS, as the HIP compiler reported them",
            "tilelang.contrib.hip_resource_info.occupancy_report": "Blocks per compute unit, and the limit",
            "tilelang.register_hip_postproc": "Read or rewrite the HIP source before it is compiled",
            "TILELANG_HIP_SAVE_TEMP_FILES": "Set to 1 to keep hipcc's intermediate files",
        },
    ),
    *_table(
        "Ascend",
        {
            "tilelang.ascend.language.print": "Print a value or a buffer from an Ascend kernel",
            "tilelang.ascend.language.device_assert": "Stop an Ascend kernel when a condition fails",
            "tilelang.ascend.callback.register_ascend_postproc": "Read or rewrite the Ascend C source",
            "TILELANG_ASCEND_PROFILE": "Set to 1 to mark kernel calls in CANN's profiles",
        },
    ),
    *_table(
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
    ),
    *_table("CPU", {"tilelang.register_c_postproc": "Read or rewrite the C source before it is compiled"}),
)


class TileLangInventory(LanguageInventory):
    entry_points = ENTRY_POINTS

    def obstacles(self, found: HostInventory, vendor: str) -> list[Obstacle]:
        obstacles = super().obstacles(found, vendor)
        has_ascend = any(point.found for point in found.entry_points if point.topic == "Ascend")
        if vendor == "ascend" and not (obstacles or has_ascend):
            obstacles.append(Obstacle("This TileLang has no Ascend back end. Install 0.1.15 or newer."))
        version = found.tool("tilelang").version
        if version and release(version)[:3] not in TESTED:
            tested = " and ".join(".".join(map(str, each)) for each in TESTED)
            obstacles.append(Obstacle(f"TileLang is {version}; ktui is tested with {tested}.", blocks=False))
        return obstacles


FEATURE = TileLangInventory
