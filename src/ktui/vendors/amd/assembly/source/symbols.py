"""The values of an assembly's constants."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from ktui.model.errors import InputError
from ktui.vendors.amd.assembly.source.expressions import ExpressionError, UndefinedSymbolError, evaluate
from ktui.vendors.amd.assembly.source.records import Statement
from ktui.vendors.amd.isa import find_arch
from ktui.vendors.amd.isa.registers import FILES, register_bits

_FORWARD_LIMIT = 8
"""Constants in a chain that each name a later one."""
_COUNTERS = {".amdgcn.next_free_vgpr": FILES["v"], ".amdgcn.next_free_sgpr": FILES["s"]}
_MICROCODE_VERSIONS = {
    f"UC_VERSION_{name}": value
    for name, value in (
        *(("GFX7", 0), ("GFX10", 4), ("GFX11", 6), ("GFX12", 9)),
        *(("W64_BIT", 0x2000), ("W32_BIT", 0x4000), ("MDP_BIT", 0x8000)),
    )
}


def target_macros(target: str | None) -> dict[str, int]:
    """What clang's preprocessor defines for assembly, as far as it tells targets apart."""
    names = ["__AMDGCN__", "__AMDGPU__", "__AMD__", "__ASSEMBLER__", "__ELF__", "__clang__", "__llvm__"]
    with suppress(InputError):
        arch = find_arch(target or "")
        names += [f"__{arch.name.replace('-', '_')}__", f"__GFX{arch.major}__"]
    return dict.fromkeys(names, 1)


class SymbolTable:
    """A constant takes its value where it is set. One that names a later symbol waits for that."""

    def __init__(self, defines: Mapping[str, int], statements: Sequence[Statement]) -> None:
        """`statements` grows as the source is read."""
        self._statements = statements
        self._counted = 0
        self._values = _MICROCODE_VERSIONS | dict.fromkeys(_COUNTERS, 0) | dict(defines)
        self._first = dict(defines)
        self._waiting: dict[str, str] = {}
        self._depth = 0

    def __contains__(self, name: str) -> bool:
        return name in self._values or name in self._waiting

    def assign(self, name: str, expression: str) -> int | None:
        if name in _COUNTERS:
            self._count_registers()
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
            prefix = ".amdgcn.gfx_generation"
            self._values |= {f"{prefix}_number": arch.major, f"{prefix}_minor": arch.minor}
            self._values[f"{prefix}_stepping"] = 0 if "generic" in arch.name else int(arch.name[-1], 16)

    def _count_registers(self) -> None:
        """The assembler raises two symbols past each register that an instruction names."""
        used = 0
        distinct = {found.text: found for found, _, _ in self._statements[self._counted :]}
        for instruction in distinct.values():
            for half in filter(None, (instruction, instruction.second)):
                for operand in half.operands:
                    used |= operand.bits
        self._counted = len(self._statements)
        for name, (first, size) in _COUNTERS.items():
            count = (used >> first & register_bits(0, size)).bit_length()
            self._values[name] = max(self._values.get(name, 0), count)

    def value(self, name: str) -> int | None:
        if name in _COUNTERS:
            self._count_registers()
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
