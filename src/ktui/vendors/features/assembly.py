"""Reading a vendor's assembly, checking it, and finding its memory layout."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ktui.hosts.host import Host
from ktui.model.assembly import CheckReport, LaunchOptions, Mention, Problem, SourceOptions, Symbol, Word
from ktui.model.binary import Assembled
from ktui.model.layout import Access, Addresses, Layout
from ktui.model.pressure import Pressure
from ktui.model.task import Task
from ktui.model.text import Span
from ktui.vendors.vendor import Feature

if TYPE_CHECKING:
    from numpy.typing import NDArray

Loader = Callable[[str], str | None]
"""The text at a path, or `None` if there is no such file."""


class Listing(ABC):
    """The lines of a program's files, as a reader sees them. Lines count from 1."""

    @abstractmethod
    def lines(self, file: str) -> Sequence[str]:
        """Tabs are expanded."""

    @abstractmethod
    def spans(self, file: str, line: int) -> list[Span]: ...

    @abstractmethod
    def words(self, file: str, line: int) -> list[Word]: ...

    @abstractmethod
    def hints(self, file: str, line: int) -> Mapping[int, str]:
        """Returns what its symbols resolve to, by the column after which each belongs."""

    @abstractmethod
    def expansion(self, file: str, line: int) -> list[Mention]:
        """Returns the instructions that the line becomes."""

    @abstractmethod
    def describe(self, file: str, line: int) -> tuple[str, str] | None:
        """Returns the mnemonic of the line's instruction, and what it does."""

    @abstractmethod
    def definition(self, file: str, line: int, word: Word) -> Mention | None:
        """Returns where a symbol is defined, a register last written, or an included file begins."""

    @abstractmethod
    def mentions(self, file: str, line: int, word: Word) -> list[Mention]:
        """Returns the references to a symbol, or the uses of a register or an instruction."""


class Program(ABC):
    """A source file with its macros and includes expanded."""

    path: str
    target: str
    names_target: bool
    """False if `target` was chosen for it, or guessed."""
    guess: str = ""
    """If the target was guessed, a sentence that says so."""
    known_targets: Sequence[str]
    files: Sequence[str]
    """Its own path first, then those that it includes."""
    symbols: Sequence[Symbol]
    constants: Mapping[str, int]
    """As they stand at the end."""
    kernels: Sequence[str]
    is_empty: bool = False
    """It holds none of the vendor's instructions, and lacks no include that might."""
    faults: Sequence[str]
    """What could not be read, each with its line."""

    @property
    @abstractmethod
    def listing(self) -> Listing: ...

    @abstractmethod
    def resolve(self, text: str) -> str:
        """Returns a register or a constant expression with the symbols filled in. Other text is unchanged."""

    @abstractmethod
    def kernel_at(self, line: int) -> str | None:
        """Returns the kernel that a line is part of, or else the nearest."""

    @abstractmethod
    def assemble(self, task: Task) -> Assembled | None:
        """Returns what the assembler makes of it, or `None` for a listing.

        Raises `UnavailableError` without one.
        """

    @abstractmethod
    def check(self, task: Task, launch: LaunchOptions | None = None) -> CheckReport:
        """Every rule but that it assembles."""

    @abstractmethod
    def overruns(self, task: Task, dynamic_bytes: int | None = None) -> Sequence[Problem]:
        """Only the findings of registers and memory beyond what a kernel allocates, and of a moved entry."""

    @abstractmethod
    def pressure(self, kernel: str, task: Task) -> Pressure: ...

    @abstractmethod
    def layout(
        self, kernel: str, launch: LaunchOptions, task: Task, only: Collection[int] | None = None
    ) -> Layout:
        """`only` keeps the accesses with those numbers."""

    @abstractmethod
    def addresses(
        self, layout: Layout, access: Access, workgroups: "NDArray[Any]", thread: int | None, task: Task
    ) -> Addresses:
        """Returns one row for each row of x, y and z.

        Raises `MissingArgumentsError` or `InputError` if unknown.
        """


class Assembly(Feature, ABC):
    module = "assembly"
    description = "analyse assembly"

    @abstractmethod
    def recognises(self, head: str) -> bool:
        """Returns whether the start of a text is this vendor's assembly."""

    @abstractmethod
    def read(
        self, text: str, path: str, options: SourceOptions, load: Loader, task: Task, hosts: Sequence[Host]
    ) -> Program:
        """`hosts` are those whose tools may be used: this machine, and last the one that holds the file."""
