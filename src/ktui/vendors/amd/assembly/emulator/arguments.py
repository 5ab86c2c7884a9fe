"""The memory that a launch fills in: the kernel's arguments and the dispatch packet."""

from collections.abc import Mapping, Set
from dataclasses import dataclass

from ktui.model.assembly import Dimensions
from ktui.vendors.amd.assembly.emulator import operations as ops
from ktui.vendors.amd.assembly.emulator.values import WORD, ZERO, Unknown, Value, constant
from ktui.vendors.amd.assembly.launch import Argument, Launch

REGION_BITS = 40
"""Each pointer gets a region of the address space to itself, so an address tells whose it is."""
KERNARG_REGION, DISPATCH_REGION, SHARED_REGION, PRIVATE_REGION = 254, 253, 252, 251
APERTURES = {SHARED_REGION: "LDS", PRIVATE_REGION: "scratch memory"}
"""The regions through which flat instructions reach other memory than the global."""
_POINTER_LIMIT = 250


def _in_formula(name: str) -> str:
    """A struct's field is named by its offset, whose sign must not read as a sum."""
    return f"[{name}]" if "+" in name else name


def region_start(region: int, name: str) -> ops.Pair:
    return Value(0, _in_formula(name)), constant(region << REGION_BITS - 32)


@dataclass
class KernelMemory:
    launch: Launch
    workgroup_size: Dimensions
    grid: Dimensions
    values: Mapping[str, int]
    guessed_pointers: Set[int] = frozenset()
    """Offsets of pointers that the metadata does not declare."""
    knows_shape: bool = True
    """If not, `workgroup_size` is only a count of threads, and their ids are unknown."""
    knows_grid: bool = True

    def __post_init__(self) -> None:
        declared = {argument.offset for argument in self.launch.arguments if argument.kind == "global_buffer"}
        self._pointers = sorted(declared | set(self.guessed_pointers))[:_POINTER_LIMIT]

    def name_at(self, offset: int) -> str:
        """What the user calls the argument dword at `offset`."""
        argument = self._covering(offset)
        if argument is None:
            return f"arg@{offset}"
        return argument.name if argument.size <= 8 else f"{argument.name}+{offset - argument.offset}"

    def may_be_pointer(self, offset: int) -> bool:
        argument = self._covering(offset)
        declares_pointers = any(other.kind == "global_buffer" for other in self.launch.arguments)
        return argument is None or argument.size > 8 or (argument.size == 8 and not declares_pointers)

    def buffer_name(self, region: int) -> str:
        if 0 < region <= len(self._pointers):
            return self.name_at(self._pointers[region - 1])
        return {KERNARG_REGION: "kernarg", DISPATCH_REGION: "dispatch"}.get(region, "memory")

    def load(self, address: int, size: int) -> Value | None:
        """Up to a dword. `None` if it is the kernel's data."""
        region, offset = divmod(address, 1 << REGION_BITS)
        if region not in (KERNARG_REGION, DISPATCH_REGION):
            return None
        word = self.argument(offset & ~3) if region == KERNARG_REGION else self._dispatch(offset & ~3)
        return word if word is None or size >= 4 else ops.field(word, offset % 4 * 8, size * 8)

    def argument(self, offset: int) -> Value:
        for start in (offset, offset - 4):
            if start in self._pointers:
                return region_start(self._pointers.index(start) + 1, self.name_at(start))[offset > start]
        small = [a for a in self.launch.arguments if a.size < 4 and offset <= a.offset < offset + 4]
        if not small:
            return self._word(self._covering(offset), offset)
        word = ZERO
        for argument in small:
            part = ops.field(self._word(argument, argument.offset), 0, max(0, argument.size) * 8)
            word = ops.bit_or(word, ops.shift_left(part, constant((argument.offset - offset) * 8)))
        return word

    def _covering(self, offset: int) -> Argument | None:
        return next((a for a in self.launch.arguments if a.offset <= offset < a.offset + a.size), None)

    def _word(self, argument: Argument | None, offset: int) -> Value:
        name = self.name_at(offset)
        shift = (offset - argument.offset) * 8 if argument and argument.size <= 8 else 0
        if argument and (hidden := self._hidden(argument.kind)) is not None:
            return constant(hidden >> shift)
        formula = f"high({name})" if shift else _in_formula(name)
        if name in self.values:
            return Value(self.values[name] >> shift & WORD, formula)
        return Value(None, formula, Unknown("", frozenset({offset})))

    def _hidden(self, kind: str) -> int | None:
        group, _, axis = kind.rpartition("_")
        if group in ("hidden_block_count", "hidden_grid") and not self.knows_grid:
            return None
        if kind == "hidden_shared_base":
            return SHARED_REGION << REGION_BITS - 32
        if axis in ("x", "y", "z") and group.startswith("hidden_"):
            sizes = {"hidden_block_count": self.grid, "hidden_group_size": self.workgroup_size}
            return sizes.get(group, (0, 0, 0))["xyz".index(axis)]
        if kind == "hidden_grid_dims":
            used = [axis for axis in range(3) if self.grid[axis] * self.workgroup_size[axis] > 1]
            return max(used, default=0) + 1
        return (self.launch.lds_bytes or 0) if kind == "dynamic_shared_pointer" else None

    def _dispatch(self, offset: int) -> Value | None:
        x, y, z = self.workgroup_size
        threads = (count * size for count, size in zip(self.grid, self.workgroup_size, strict=True))
        words = {4: x | y << 16, 8: z}
        words |= dict(zip((12, 16, 20), threads, strict=True)) if self.knows_grid else {}
        return constant(words[offset]) if offset in words else None
