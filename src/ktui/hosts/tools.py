"""Finds a vendor's tools on a host."""

from ktui.hosts.host import Host
from ktui.model.errors import UnavailableError
from ktui.model.tools import ToolSpec


def require_tool(host: Host, spec: ToolSpec) -> str:
    """The tool's path there, or an error that says where ktui looked and how to install it."""
    if spec.name in host.tool_paths:
        return host.tool_paths[spec.name]
    params = {
        "files": spec.files or [spec.name],
        "folders": spec.folders,
        "wheel_folders": spec.wheel_folders,
    }
    search = host.call("ktui.worker.tools:candidates", params)
    if not search["found"]:
        cause = f"{spec.name} was not found on {host.name}."
        raise UnavailableError(cause, spec.install, tuple(search["looked_in"]))
    return str(search["found"][0])
