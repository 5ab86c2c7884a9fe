"""What programs and configs may rely on, as facts about each public thing.

`python -m tests.api.surface` adds today's facts to those that were released. It never drops one.
"""

import dataclasses
import inspect
import json
from pathlib import Path

import click

import ktui
from ktui.cli.main import cli
from ktui.ui.actions import TABLE

RELEASED = Path(__file__).with_name("surface.json")

_NEEDS = "needs "
_MADE_BY_USERS = ("Workbench", "Finding", "ToolRegistry", "KtuiError")
_LAUNCH = ("index", "name", "device", "duration_ns", "grid", "block", "figures", "metrics")
"""The rest of it is internal."""


def released():
    return json.loads(RELEASED.read_text())


def current():
    return {**dict(_python()), **dict(_commands("ktui", cli)), **dict(_tools()), **dict(_actions())}


def broken(old, new):
    """What is gone, and what a caller must now give that it did not have to."""
    gone = [name for name in old if name not in new]
    for name in old.keys() & new.keys():
        before, now = set(old[name]), set(new[name])
        gone += [f"{name} lost {fact}" for fact in before - now if not fact.startswith(_NEEDS)]
        gone += [f"{name} now {fact}" for fact in now - before if fact.startswith(_NEEDS)]
    return sorted(gone)


def parameters(function):
    facts, required = [], []
    for position, one in enumerate(inspect.signature(function).parameters.values()):
        if one.name == "self":
            continue
        facts += [one.name] * (one.kind is not one.POSITIONAL_ONLY)
        facts += [f"{one.name} at {position}"] * (one.kind is not one.KEYWORD_ONLY)
        if one.default is one.empty and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            required.append(one.name)
        elif isinstance(one.default, int | float | str):
            facts.append(f"{one.name}={one.default!r}")
    return [*facts, *_needs(required)]


def _needs(names):
    return [_NEEDS + name for name in names]


def _python():
    for name in ktui.__all__:
        value = getattr(ktui, name)
        if not inspect.isclass(value):
            yield f"ktui.{name}()", parameters(value)
            continue
        if name in _MADE_BY_USERS:
            yield f"ktui.{name}()", parameters(value)
        if dataclasses.is_dataclass(value):
            members = [field.name for field in dataclasses.fields(value)]
        else:
            members = [member for member in dir(value) if not hasattr(Exception, member)]
        members = [member for member in members if not member.startswith("_")]
        members = [member for member in members if value is not ktui.Launch or member in _LAUNCH]
        bases = [f"is a {base.__name__}" for base in value.__mro__[1:] if base.__name__ in ktui.__all__]
        yield f"ktui.{name}", [*members, *bases]
        for member in members:
            if inspect.isfunction(method := getattr(value, member, None)):
                yield f"ktui.{name}.{member}()", parameters(method)


def _commands(name, command):
    facts = []
    for one in command.params:
        if isinstance(one, click.Option):
            value = "" if one.is_flag else " VALUE"
            facts += [flag + value for flag in (*one.opts, *one.secondary_opts)]
            facts += [f"{one.opts[0]} again"] * one.multiple
            facts += [f"{one.opts[0]} {choice}" for choice in getattr(one.type, "choices", ())]
    arguments = (one for one in command.params if isinstance(one, click.Argument))
    places = {one: f"argument {position}" for position, one in enumerate(arguments, 1)}
    facts += places.values()
    required = [places.get(one, one.opts[0]) for one in command.params if one.required]
    yield name, [*facts, *_needs(required)]
    for child in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from _commands(f"{name} {child}", command.get_command(None, child))


def _tools():
    with ktui.Workbench(ktui.Config()) as workbench:
        tools = ktui.workbench_tools(workbench, allow_run=True).export("mcp")
    for tool in tools:
        schema, facts = tool["inputSchema"], []
        for name, argument in schema["properties"].items():
            for choice in argument.get("anyOf", [argument]):
                facts += [f"{name}: {choice['type']}", *(f"{name}={one}" for one in choice.get("enum", ()))]
        yield f"tool {tool['name']}", [*facts, *_needs(schema["required"])]


def _actions():
    yield "action names", [action.id for action in TABLE]


if __name__ == "__main__":
    old, new = released() if RELEASED.exists() else {}, current()
    merged = {name: sorted({*old.get(name, ()), *new.get(name, ())}) for name in sorted({*old, *new})}
    lines = (f"{json.dumps(name)}: {json.dumps(facts)}" for name, facts in merged.items())
    RELEASED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
