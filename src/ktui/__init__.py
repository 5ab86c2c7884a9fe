"""ktui: a workbench for GPU kernels. `ktui.connect()` opens one for a script or a notebook.

Each public name is imported when it is first used, since every command imports this module. Their types are
in `__init__.pyi`.
"""

__version__ = "0.1.0"

_HOMES = {
    "ktui.api.workbench": ("Workbench", "connect", "load_config"),
    "ktui.api.results": ("Binary", "Build", "Comparison", "Diff", "Report", "Sweep", "Trace"),
    "ktui.api.history": ("History",),
    "ktui.analysis.reports.findings": ("register_analyzer", "unregister_analyzer"),
    "ktui.config": ("Config",),
    "ktui.model.report": ("Launch",),
    "ktui.model.finding": ("Finding",),
    "ktui.model.errors": ("InputError", "KtuiError", "SubjectError", "UnavailableError"),
    "ktui.agent.registry": ("ToolRegistry",),
    "ktui.agent.tools": ("workbench_tools",),
}

__all__ = sorted(name for names in _HOMES.values() for name in names)


def __getattr__(name: str) -> object:
    import importlib

    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
