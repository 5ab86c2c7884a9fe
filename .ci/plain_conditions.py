"""A mypy plugin that rejects text, or a list, multiplied by a condition."""

from collections.abc import Callable

from mypy.plugin import MethodContext, Plugin
from mypy.types import Instance, Type, get_proper_type

_REPEATS = {
    f"builtins.{sequence}.{method}"
    for sequence in ("str", "bytes", "list", "tuple")
    for method in ("__mul__", "__rmul__")
}


class PlainConditions(Plugin):
    def get_method_hook(self, fullname: str) -> Callable[[MethodContext], Type] | None:
        return _reject_conditions if fullname in _REPEATS else None


def _reject_conditions(context: MethodContext) -> Type:
    count = get_proper_type(context.arg_types[0][0])
    if isinstance(count, Instance) and count.type.fullname == "builtins.bool":
        context.api.fail("This is multiplied by a condition. Use `if`.", context.context)
    return context.default_return_type


def plugin(version: str) -> type[Plugin]:
    return PlainConditions
