"""TileLang."""

from ktui.model.language import Language

LANGUAGE = Language(
    name="tilelang",
    title="TileLang",
    package=__name__,
    modules=("tilelang", "tvm", "tvm_ffi"),
    requirement="TileLang 0.1.15 or 0.1.16",
    symbol_suffix=r"_kernel(_[0-9]+)?",
    generated_files=r"tl_templates|/tilelang/\w+/.*\.py$|tvm_kernels\.cu$",
    environment={"TILELANG_PRINT_ON_COMPILATION": "0"},
    profiling_environment={"TILELANG_EMIT_LINE_DIRECTIVES": "2"},
)
