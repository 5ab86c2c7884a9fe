"""The values of an assembly's constants."""

from collections.abc import Mapping
from contextlib import suppress

from ktui.model.errors import InputError
from ktui.vendors.amd.assembly.source.expressions import ExpressionError, UndefinedSymbolError, evaluate
from ktui.vendors.amd.isa import find_arch

_FORWARD_LIMIT = 8
"""Constants in a chain that each name a later one."""


class SymbolTable:
    """A constant takes its value where it is set. One that names a later symbol waits for that."""

    def __init__(self, defines: Mapping[str, int]) -> None:
        self._values = dict(defines)
        self._first = dict(defines)
        self._waiting: dict[str, str] = {}
        self._depth = 0

    def __contains__(self, name: str) -> bool:
        return name in self._values or name in self._waiting

    def assign(self, name: str, expression: str) -> int | None:
        try:
            value = self.evaluate(expression)
        except ExpressionError as error:
            self._values.pop(name, None)
            self._waiting[name] = expression
            # Floats and relocations are fine to the assembler, though they have no value here.
            if isinstance(error, UndefinedSymbolError) or "." in expression or "@" in expression:
                return None
            raise
        self._values[name] = value
        self._first.setdefault(name, value)
        return value

    def define_target(self, target: str) -> None:
        with suppress(InputError):
            arch = find_arch(target)
            stepping = int(arch.name[-1], 16)
            for prefix, major in ((".amdgcn.gfx_generation", "number"), (".option.machine_version", "major")):
                self._values |= {f"{prefix}_{major}": arch.major, f"{prefix}_minor": arch.minor}
                self._values[f"{prefix}_stepping"] = stepping

    def value(self, name: str) -> int | None:
        if name in self._values or name not in self._waiting or self._depth >= _FORWARD_LIMIT:
            return self._values.get(name)
        self._depth += 1
        value = self.try_evaluate(self._waiting[name])
        self._depth -= 1
        if value is not None:
            self._values[name] = value
        return value

    def first_value(self, name: str) -> int | None:
        """What a use above its definition sees."""
        return self._first[name] if name in self._first else self.value(name)

    def values(self) -> dict[str, int]:
        names = [*self._waiting, *self._values]
        return {name: value for name in names if (value := self.value(name)) is not None}

    def evaluate(self, expression: str) -> int:
        return evaluate(expression, self.value)

    def try_evaluate(self, expression: str) -> int | None:
        try:
            return self.evaluate(expression)
        except ExpressionError:
            return None
