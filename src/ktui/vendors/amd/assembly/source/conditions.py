"""Nested if, else and endif."""

from collections.abc import Callable

from ktui.vendors.amd.assembly.source.expressions import ExpressionError


class Conditions:
    """A test is called only if its branch could be taken. One that raises counts as false."""

    def __init__(self) -> None:
        self.active = True
        self._open: list[tuple[bool, bool]] = []
        """For each level: whether the code around it is active, and whether a branch has been taken."""

    @property
    def unclosed(self) -> bool:
        return bool(self._open)

    def begin(self, test: Callable[[], bool]) -> None:
        self._open.append((self.active, False))
        self.otherwise(test)

    def otherwise(self, test: Callable[[], bool]) -> None:
        if not self._open:
            raise ExpressionError("else has no if")
        outer, taken = self._open[-1]
        self.active = False
        self.active = outer and not taken and test()
        self._open[-1] = (outer, taken or self.active)

    def end(self) -> None:
        if not self._open:
            raise ExpressionError("endif has no if")
        self.active = self._open.pop()[0]
