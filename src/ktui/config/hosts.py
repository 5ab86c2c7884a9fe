"""Which settings apply to one host."""

import dataclasses
from dataclasses import dataclass

from ktui.config.schema import Config, HostSettings, Origin
from ktui.model.location import LOCAL


@dataclass(frozen=True)
class Chosen:
    value: str
    origin: Origin


def host_settings(config: Config, name: str) -> HostSettings:
    """Its own table, with `ssh` as a destination or `None`, and with the general settings that reach it."""
    own = config.hosts.get(name, HostSettings())
    uses_name = own.ssh is True or (own.ssh is None and not own.launcher and name != LOCAL)
    python, device = chosen(config, name, "python"), chosen(config, name, "device")
    return dataclasses.replace(
        own,
        ssh=name if uses_name else own.ssh or None,
        python=python.value if python else None,
        device=device.value if device else None,
        tools={**(config.tools if name == LOCAL else {}), **own.tools},
    )


def chosen(config: Config, name: str, key: str) -> Chosen | None:
    """The `python` or `device` of a host.

    At the top of the file they describe this machine. As a flag or a variable they are for the chosen host,
    or, if none is chosen, for whichever host a path names.
    """
    general, origin = getattr(config, key), config.origin(key)
    if general and origin.kind != "file" and config.host in (name, LOCAL):
        return Chosen(general, origin)
    if own := getattr(config.hosts.get(name), key, None):
        return Chosen(own, config.origin("hosts", name, key))
    return Chosen(general, origin) if general and origin.kind == "file" and name == LOCAL else None
