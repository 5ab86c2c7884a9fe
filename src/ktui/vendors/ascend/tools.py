"""Ascend's tools."""

from ktui.model.tools import ToolSpec

_FOLDERS = ("$ASCEND_HOME_PATH/bin", "/usr/local/Ascend/ascend-toolkit/latest/bin")

BISHENG = ToolSpec("bisheng", "ascend", "Install CANN.", (), _FOLDERS)
MSPROF = ToolSpec("msprof", "ascend", "Install CANN.", (), _FOLDERS)
MSAICERR = ToolSpec(
    "msaicerr", "ascend", "Install CANN.", ("msaicerr.py",), ("$ASCEND_HOME_PATH/tools/msaicerr",)
)
