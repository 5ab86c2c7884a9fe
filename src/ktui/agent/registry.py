"""Tools for a language model: each is one typed function, from which its JSON Schema follows."""

import difflib
import inspect
import json
import re
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from ktui.model.errors import InputError
from ktui.model.task import Task

Function = TypeVar("Function", bound=Callable[..., Any])
Schema = dict[str, Any]

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_ECHOED = 80


class Group:
    """Arguments that several tools take. A model sees the fields of such a dataclass as the tool's own."""


@dataclass(frozen=True)
class _Tool:
    name: str
    description: str
    function: Callable[..., Any]
    types: Mapping[str, Any]
    schema: Schema
    groups: Mapping[str, type]
    takes_task: bool
    read_only: bool

    def export(self, format: str) -> Schema:
        about = {"name": self.name, "description": self.description}
        schema = json.loads(json.dumps(self.schema))
        if format == "openai":
            return {"type": "function", "function": {**about, "parameters": schema}}
        if format == "anthropic":
            return {**about, "input_schema": schema}
        return {**about, "inputSchema": schema, "annotations": {"readOnlyHint": self.read_only}}

    @property
    def usage(self) -> str:
        names = (name + ("?" if name not in self.schema["required"] else "") for name in self.types)
        return f"{self.name}({', '.join(names)}), where ? marks what may be left out"


class ToolRegistry:
    def __init__(self) -> None:
        self._tools: dict[str, _Tool] = {}
        self._withheld: dict[str, str] = {}

    @property
    def names(self) -> list[str]:
        return list(self._tools)

    def register(self, function: Function, *, name: str | None = None, read_only: bool = False) -> Function:
        """Usable as a decorator. The docstring describes the tool, and `Annotated[int, "…"]` an argument."""
        name = name or function.__name__
        if name in self._tools:
            raise InputError(f"A tool named {name!r} is already registered.", "Give this one another name.")
        if not _NAME.fullmatch(name):
            raise InputError(f"{name!r} cannot name a tool.", "Use up to 64 letters, digits, _ and -.")
        self._tools[name] = _define(name, function, read_only)
        return function

    def export(self, format: Literal["openai", "anthropic", "mcp"]) -> list[Schema]:
        """For the `tools` of OpenAI's Chat Completions, of Anthropic's Messages, or of MCP's `tools/list`."""
        if format not in ("openai", "anthropic", "mcp"):
            raise InputError(f"There is no format {format!r}.", "Choose openai, anthropic or mcp.")
        return [tool.export(format) for tool in self._tools.values()]

    def execute(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> Any:
        """`arguments` may be JSON text. Bad ones raise an `InputError` that says how to fix them."""
        return execute_with(self, name, arguments, Task())


def withhold(registry: ToolRegistry, name: str, reason: str) -> None:
    """A call to a tool that is not offered then learns why."""
    registry._withheld[name] = reason


def execute_with(
    registry: ToolRegistry, name: str, arguments: Mapping[str, Any] | str | None, task: Task
) -> Any:
    tool = registry._tools.get(name)
    if tool is None and name in registry._withheld:
        raise InputError(f"{name} is not offered.", registry._withheld[name])
    if tool is None:
        known = difflib.get_close_matches(name, registry.names) or registry.names
        raise InputError(f"There is no tool named {_echo(name)}.", f"Use one of: {', '.join(known)}.")
    values = _checked(tool, _as_mapping(tool, arguments))
    for parameter, group in tool.groups.items():
        fields = values.keys() & inspect.signature(group).parameters
        values[parameter] = group(**{field: values.pop(field) for field in fields})
    try:
        return tool.function(**values, **({"task": task} if tool.takes_task else {}))
    except BaseException:
        task.cancel()
        raise


def _define(name: str, function: Callable[..., Any], read_only: bool) -> _Tool:
    description = inspect.getdoc(function)
    if not description:
        raise InputError(f"The tool {name} has no docstring.", "A model chooses tools by their descriptions.")
    hints = typing.get_type_hints(function, include_extras=True)
    takes_task = hints.get("task") is Task
    groups = {key: hint for key, hint in hints.items() if hint in Group.__subclasses__()}
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(function).parameters.values():
        if group := groups.get(parameter.name):
            parameters += inspect.signature(group).parameters.values()
            hints |= typing.get_type_hints(group, include_extras=True)
        elif hints.get(parameter.name) is not Task:
            parameters.append(parameter)
    types = {}
    for parameter in parameters:
        if parameter.name not in hints or parameter.kind not in (
            parameter.POSITIONAL_OR_KEYWORD,
            parameter.KEYWORD_ONLY,
        ):
            raise InputError(
                f"The argument {parameter.name} of {name} needs a type, and a name to be passed by."
            )
        types[parameter.name] = _own_hint(parameter, hints[parameter.name])
    try:
        schemas, definitions = msgspec.json.schema_components(types.values())
    except TypeError as error:
        raise InputError(f"The arguments of {name} have no JSON Schema: {error}") from error
    schema: Schema = {
        "type": "object",
        "properties": {
            p.name: _property(p, types[p.name], s) for p, s in zip(parameters, schemas, strict=True)
        },
        "required": [parameter.name for parameter in parameters if parameter.default is parameter.empty],
        "additionalProperties": False,
        **({"$defs": definitions} if definitions else {}),
    }
    unwrapped = re.sub(r"(?<!\n)\n(?!\n)", " ", description)
    return _Tool(name, unwrapped, function, types, schema, groups, takes_task, read_only)


def _own_hint(parameter: inspect.Parameter, hint: Any) -> Any:
    """Python 3.10 wraps the hint of an argument whose default is `None` in `Optional`."""
    match typing.get_args(hint):
        case (inner, other) if parameter.default is None and other is type(None):
            return inner if typing.get_origin(inner) is Annotated else hint
    return hint


def _property(parameter: inspect.Parameter, hint: Any, schema: Schema) -> Schema:
    """An argument that may be left out is not also offered as null, which costs a model tokens."""
    if parameter.default is None and "anyOf" in schema:
        choices = [choice for choice in schema.pop("anyOf") if choice != {"type": "null"}]
        schema = {**(choices[0] if len(choices) == 1 else {"anyOf": choices}), **schema}
    if "enum" in schema and all(isinstance(choice, str) for choice in schema["enum"]):
        schema = {"type": "string", **schema}
    notes = typing.get_args(hint)[1:] if typing.get_origin(hint) is Annotated else ()
    if texts := [note for note in notes if isinstance(note, str)]:
        schema["description"] = texts[-1]
    if isinstance(parameter.default, int | float | str) and parameter.default != "":
        schema["default"] = parameter.default
    return schema


def _as_mapping(tool: _Tool, arguments: Mapping[str, Any] | str | None) -> Mapping[str, Any]:
    parsed: object = arguments or {}
    if isinstance(parsed, str):
        try:
            parsed = json.loads(parsed)
        except (ValueError, RecursionError) as error:
            raise InputError(f"The arguments are not JSON: {error}.", f"Call {tool.usage}.") from error
    if not isinstance(parsed, Mapping):
        raise InputError("The arguments must be one JSON object.", f"Call {tool.usage}.")
    return parsed


def _checked(tool: _Tool, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Names every mistake at once. Numbers in quotes are taken, and null stands for an argument left out."""
    properties, required = tool.schema["properties"], tool.schema["required"]
    values, mistakes, advice = {}, [], []
    for name, value in arguments.items():
        if name not in tool.types:
            close = difflib.get_close_matches(str(name), tool.types, 1)
            mistakes.append(
                f"There is no argument {_echo(name)}" + (f": use {close[0]!r}." if close else ".")
            )
        elif value is not None or name in required:
            try:
                values[name] = msgspec.convert(value, tool.types[name], strict=False)
            except msgspec.ValidationError as error:
                mistakes.append(f"{name} cannot be {_echo(value)}. {error}.")
                advice.append(name)
    for name in required:
        if name not in arguments:
            mistakes.append(f"{name} is missing.")
            advice.append(name)
    if mistakes:
        wanted = (f"{name} is {json.dumps(properties[name], ensure_ascii=False)}." for name in advice)
        raise InputError(" ".join(mistakes), " ".join((f"Call {tool.usage}.", *wanted)))
    return values


def _echo(value: object) -> str:
    text = repr(value)
    return text if len(text) <= _ECHOED else f"{text[:_ECHOED]}…"
