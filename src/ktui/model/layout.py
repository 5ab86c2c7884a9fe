"""Where the threads of a workgroup point when they run a memory instruction."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from ktui.model.assembly import Dimensions
from ktui.model.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import NDArray

Space = Literal["lds", "global"]


@dataclass(frozen=True)
class Banks:
    """How a target serves one kind of LDS access."""

    count: int
    phases: tuple[tuple[int, ...], ...]
    """The lanes that are served together. Only they can conflict."""
    assumed: str = ""
    """What has not been measured, if anything."""
    bank_bytes: int = 4
    segment_bytes: int | None = None
    """If waves on different ports contend for parts of the memory: the size of a part."""
    ports: int = 1


@dataclass(frozen=True, eq=False)
class Addresses:
    """A row for each wave, or for each workgroup, and a column for each of its threads."""

    values: "NDArray[Any]"
    """In bytes: from the start of LDS, or from the pointer named `buffer`."""
    active: "NDArray[Any]"
    buffer: str = ""


@dataclass(eq=False, slots=True)
class Access:
    """Never changed. It is not frozen only because that makes thousands of them slow to build."""

    number: int
    """Of its instruction, among all of the file's."""
    line: int
    written_at: int | None
    """The line of the macro's body, if it came from one in the same file."""
    kernel: str
    space: Space
    kind: Literal["load", "store", "atomic"]
    instruction: str
    width: int
    """Bytes at each address."""
    offsets: tuple[int, ...]
    """Each thread touches its address plus each of these."""
    registers: tuple[str, ...]
    """The register for each four bytes, in the order of `offsets`."""
    marked: bool
    in_loop: bool
    formula: str | None
    addresses: Addresses | None
    reason: str | None
    """Why the addresses are unknown."""
    needs: tuple[str, ...]
    """The arguments that the address, or the way to it, is waiting for."""
    assumptions: tuple[str, ...]
    banks: Banks | None
    conflict_ways: int | None
    """1 is none. `None` is unknown."""
    is_tile: bool = False
    """Each wave copies a tile as a whole. Its first thread holds the address, and `offsets` are the rows."""


@dataclass(frozen=True, eq=False)
class Layout:
    """The accesses of one workgroup of one kernel."""

    kernel: str
    target: str
    wave_size: int
    workgroup_size: Dimensions
    grid: Dimensions
    origins: Mapping[str, str]
    """Where the `workgroup` and `grid` sizes came from."""
    workgroup: Dimensions
    iteration: int
    arguments: Mapping[str, int]
    lds_bytes: int | None
    cache_line_bytes: int
    accesses: tuple[Access, ...]
    needs_shape: bool = False
    """The kernel reads `tid.y` or `tid.z`, and `workgroup_size` is only a count of threads."""
    guesses_target: bool = False


@dataclass(frozen=True)
class Fix:
    """A change of layout that lessens an access's bank conflicts."""

    kind: Literal["padding", "swizzle"]
    description: str
    ways: int
    other_ways: int | None
    """The worst among the other accesses to the same bytes, after the change."""


@dataclass(frozen=True)
class Coalescing:
    """One wave's global access."""

    wave: int
    bytes: int
    lines: int
    """Cache lines touched."""
    efficiency: float
    """The share of those lines' bytes that it uses."""


class MissingArgumentsError(InputError):
    def __init__(self, names: tuple[str, ...]) -> None:
        super().__init__(f"The address needs a value for {', '.join(names)}.")
        self.names = names
