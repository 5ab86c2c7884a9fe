"""Ascend's tools."""

from ktui.model.tools import ToolSpec

_ROOTS = (
    "$ASCEND_HOME_PATH",
    "$ASCEND_TOOLKIT_HOME",
    "~/Ascend/ascend-toolkit/latest",
    "/usr/local/Ascend/ascend-toolkit/latest",
    "/usr/local/Ascend/cann",
    "/usr/local/Ascend/cann-*",
    "/usr/local/Ascend/ascend-toolkit/[0-9]*",
)
_INSTALL = "Install the CANN toolkit and source its set_env.sh."


def _below(*folders: str) -> tuple[str, ...]:
    return tuple(f"{root}/{folder}" for root in _ROOTS for folder in folders)


CANN = ToolSpec(
    "CANN",
    "ascend",
    _INSTALL,
    files=("ascend_toolkit_install.info", "*-linux/ascend_toolkit_install.info", "compiler/version.info"),
    folders=_ROOTS,
    version_args=(),
    version_pattern=r"(?im)^version=(\S+)",
    use="Ascend's toolkit and runtime",
)
BISHENG = ToolSpec(
    "bisheng",
    "ascend",
    _INSTALL,
    folders=("$BISHENG_HOME/bin", *_below("bin", "compiler/ccec_compiler/bin", "tools/bisheng_compiler/bin")),
    use="Compiles Ascend C",
)
MSPROF = ToolSpec(
    "msprof",
    "ascend",
    _INSTALL,
    folders=_below("bin", "tools/profiler/bin"),
    version_args=("--help",),
    use="Profiles kernels",
)
MSAICERR = ToolSpec(
    "msaicerr",
    "ascend",
    _INSTALL,
    files=("msaicerr.py",),
    folders=_below("tools/msaicerr"),
    version_args=(),
    version_pattern=r"(?!)",
    use="Splits an AI Core exception dump into tensors",
)
NPU_SMI = ToolSpec(
    "npu-smi",
    "ascend",
    "It comes with Ascend's driver. Mount it into a container.",
    folders=("/usr/local/sbin", "/usr/local/bin", "/usr/local/Ascend/driver/tools"),
    version_args=("info",),
    version_pattern=r"Version:\s*([\w.]+)",
    use="Reads the devices",
)
