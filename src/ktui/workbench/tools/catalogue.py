"""The Python packages and TileLang entry points that concern every vendor."""

from ktui.model.inventory import PackageSpec, entry_points

PACKAGES = (
    PackageSpec(
        "tilelang",
        "Compiles the kernels",
        "Run `pip install tilelang`, or name another interpreter with --python.",
    ),
    PackageSpec("torch", "Tensors and references", "Run `pip install torch`, in the build for your device."),
    PackageSpec("triton", "Another kernel language, to compare with", "Run `pip install triton`."),
)

ENTRY_POINTS = (
    *entry_points(
        "In a kernel",
        {
            "T.print": "Print a value or a buffer from the device",
            "T.device_assert": "Stop the kernel when a condition fails",
        },
    ),
    *entry_points(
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
    *entry_points(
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
    *entry_points(
        "Source lines",
        {
            "tilelang.ir.get_stmt_span": "The Python line behind an IR statement",
            "tilelang.ir.span_coverage": "Count the statements that still know their line",
            "tilelang.errors.enrich_error": "Add the offending source line to a compiler error",
            "TILELANG_EMIT_LINE_DIRECTIVES": "Map generated code to Python lines, for profilers",
            "TILELANG_ENABLE_IR_SPAN": "Set to 0 to stop recording lines in the IR",
        },
    ),
    *entry_points(
        "Generated code",
        {
            "JITKernel.get_kernel_source": "The generated device source",
            "JITKernel.get_host_source": "The generated launcher",
            "JITKernel.export_sources": "Write both sources to files",
            "JITKernel.export_library": "Write the built kernel as a shared library",
            "tilelang.engine.callback.register_metal_postproc": "Read or rewrite the Metal source",
        },
    ),
    *entry_points(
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
    *entry_points(
        "Tuning",
        {
            "tilelang.autotune": "Decorate a jit function to search its configurations",
            "tilelang.autotuner.AutoTuner": "Search configurations from your own code",
            "tilelang.autotuner.set_autotune_inputs": "Tune on your own tensors",
            "tilelang.par_compile": "Compile many kernels at once",
        },
    ),
    *entry_points(
        "Cache and log",
        {
            "tilelang.disable_cache": "Rebuild every time, so that passes and hooks run",
            "tilelang.enable_cache": "Use the kernel cache again",
            "tilelang.set_log_level": "Choose how much TileLang logs",
            "TILELANG_DISABLE_CACHE": "Set to 1 to rebuild every time",
            "TILELANG_JIT_DIAGNOSTICS": "Set to 1 to log each phase of a build",
        },
    ),
)
