"""Finds a vendor's tools on a host."""

import threading
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from ktui.hosts.host import Host
from ktui.model.errors import UnavailableError
from ktui.model.task import Task
from ktui.model.tools import Tool, ToolSpec
from ktui.worker.jobs import tools

ANSWER_SECONDS = 10.0
"""How long a tool may take to print its version."""


@dataclass
class _Known:
    """Only successes are kept, so that a tool is found as soon as it is installed."""

    paths: dict[tuple[ToolSpec, str | None], str] = field(default_factory=dict)
    finding_python: threading.Lock = field(default_factory=threading.Lock)


_known: WeakKeyDictionary[Host, _Known] = WeakKeyDictionary()


def require_tool(host: Host, spec: ToolSpec, task: Task | None = None) -> str:
    """Returns the tool's path there, or an error that says where ktui looked and how to install it."""
    configured = configured_path(host, spec)
    paths = _known.setdefault(host, _Known()).paths
    path = paths.get((spec, configured))
    if path is None and configured and not spec.must_print:
        path = host.call(tools.check_configured(spec, configured), task=task)
    if path is None:
        tool = find_tool(host, spec, task)
        if not (tool.found and tool.path):
            raise tool_error(host.name, tool)
        path = tool.path
    paths[spec, configured] = path
    return path


def find_tool(host: Host, spec: ToolSpec, task: Task | None = None, seconds: float = ANSWER_SECONDS) -> Tool:
    """Searches afresh, and runs what it finds. `require_tool` then gives the same answer."""
    configured = configured_path(host, spec)
    tool = host.call(tools.locate(spec, configured, None, seconds), task=task)
    if tool.status == "missing" and spec.wheel_folders and (python := _kernel_python(host, task)):
        tool = host.call(tools.locate(spec, configured, python, seconds), task=task)
    paths = _known.setdefault(host, _Known()).paths
    if tool.found and tool.path:
        paths[spec, configured] = tool.path
    else:
        paths.pop((spec, configured), None)
    return tool


def configured_path(host: Host, spec: ToolSpec) -> str | None:
    return host.tool_paths.get(spec.setting or spec.name)


def _kernel_python(host: Host, task: Task | None) -> str | None:
    """Returns the interpreter for scripts, whose wheels may hold tools that the worker's lacks."""
    with _known.setdefault(host, _Known()).finding_python:
        try:
            found = host.interpreter(task=task)
            return None if found.sites else found.path
        except UnavailableError:
            return None


def tool_error(host_name: str, tool: Tool) -> UnavailableError:
    """Returns why a tool that was not found, or does not work, cannot be used."""
    if tool.problem is None:
        return UnavailableError(f"{tool.name} was not found on {host_name}.", tool.install, tool.looked_in)
    if not tool.stale:
        return UnavailableError(f"{tool.name} does not work on {host_name}: {tool.problem}", tool.install)
    others = f"Alternatives: {', '.join(tool.alternatives)}" if tool.alternatives else tool.install
    return UnavailableError(
        f"The configured {tool.name} cannot be used on {host_name}: {tool.problem}",
        f"Correct or remove that setting. {others}",
    )
