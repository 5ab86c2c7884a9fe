"""Reads watches: as registers, then through the assembly file's symbols, then as GDB's own expressions."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from ktui.analysis.debug.values import across_lanes, changed_entries, parse_value
from ktui.hosts.gdb import Gdb, GdbError, quoted
from ktui.model.debug import Reading, Value, WatchResult, Wave
from ktui.model.errors import InputError, JobTimeoutError
from ktui.vendors.features.debugger import Debugger, evaluation
from ktui.vendors.features.gdb_records import number_in, text_in

Resolver = Callable[[str], str]
"""Replaces an assembly file's symbols in registers, and gives a constant expression's number."""

_Key = tuple[str, int, str]
"""A wave, the level of its frame, and a register or an expression."""

_INTEGER = re.compile(r"-?[0-9]{1,30}")
_FUNCTION = re.compile(r"\{[^{}]*\} 0x[0-9a-f]+ <.*>")


class WatchReader:
    def __init__(self, gdb: Gdb, debugger: Debugger) -> None:
        self._gdb = gdb
        self._debugger = debugger
        self._earlier: dict[_Key, Value] = {}
        self._latest: dict[_Key, Value] = {}
        self._timed_out: dict[str, str] = {}

    def moved_on(self) -> None:
        """The program ran: what was read so far is what changes are marked against."""
        self._earlier |= self._latest
        self._latest = {}

    def retry(self) -> None:
        self._timed_out.clear()

    def read(self, text: str, wave: Wave | None, resolve: Resolver) -> WatchResult:
        if text in self._timed_out:
            return WatchResult(error=self._timed_out[text])
        try:
            values = self._values(text, wave, resolve)
        except JobTimeoutError as error:
            # Asking again at every stop would make each step as slow.
            self._timed_out[text] = f"{error.cause} Left out until refreshed."
            return WatchResult(error=self._timed_out[text])
        except (GdbError, InputError) as error:
            return WatchResult(error=error.cause)
        readings = []
        for name, value in values.items():
            key = (wave.id, wave.level, name) if wave else ("", 0, name)
            self._latest[key] = value
            readings.append(Reading(name, value, changed_entries(self._earlier.get(key), value)))
        return WatchResult(tuple(readings))

    def _values(self, text: str, wave: Wave | None, resolve: Resolver) -> dict[str, Value]:
        registers = self._debugger.registers(text)
        resolved = text if registers else resolve(text)
        if registers := registers or self._debugger.registers(resolved):
            values = self._evaluate(list(registers.values()), wave, are_registers=True)
            return dict(zip(registers, values, strict=True))
        if _INTEGER.fullmatch(resolved):
            size = 4 if -(2**31) <= int(resolved) < 2**32 else 8
            return {text: Value((int(resolved) % 2 ** (8 * size),), size, "int32")}
        return {text: self._evaluate([text], wave, are_registers=False)[0]}

    def _evaluate(self, expressions: Sequence[str], wave: Wave | None, are_registers: bool) -> list[Value]:
        """The expressions have one type. The first goes alone, so that one that hangs does so once."""
        gdb, first = self._gdb, expressions[0]
        printed = [text_in(gdb.ask(evaluation(first)), "value")]
        if first.isidentifier() and _FUNCTION.fullmatch(printed[0]):
            # Outside a variable's scope, names such as `index` and `y0` find the C library's functions.
            raise GdbError(f"No variable {first} is in scope here. Watch &{first} for the function.")
        size, kind, *others = gdb.ask_all(
            [
                evaluation(f"sizeof({first})"),
                f"-interpreter-exec console {quoted(f'ptype {first}')}",
                *map(evaluation, expressions[1:]),
            ]
        )
        printed += [text_in(reply.fields, "value", "void") for reply in others]
        if "void" in printed:
            missing = expressions[printed.index("void")]
            unit = self._debugger.unit if wave and wave.lanes else "thread"
            raise GdbError(f"{missing} does not exist in this {unit}.")
        total = number_in(size.fields, "value")

        def parse(text: str) -> Value:
            value = parse_value(text, kind.console, total)
            return replace(value, natural="hex") if are_registers else value

        values = [parse(text) for text in printed]
        if wave is None or not wave.lanes:
            return values
        if len(values[0].bits) != 1:
            is_vector = len(values[0].bits) == len(wave.lanes) and "$" in first
            return [replace(value, per_lane=is_vector) for value in values]
        if are_registers and self._debugger.registers_are_whole:
            return values
        return self._in_each_lane(expressions, wave, parse, values)

    def _in_each_lane(
        self, expressions: Sequence[str], wave: Wave, parse: Callable[[str], Value], in_focus: Sequence[Value]
    ) -> list[Value]:
        by_lane = dict(zip(wave.lanes, self._debugger.read_lanes(self._gdb, wave, expressions), strict=True))
        merged = []
        for index, fallback in enumerate(in_focus):
            texts = [by_lane[lane][index] if lane in by_lane else None for lane in range(max(by_lane) + 1)]
            values = [parse(text) if text else None for text in texts]
            numbers = [value if value and len(value.bits) == 1 else None for value in values]
            merged.append(across_lanes(numbers) if any(numbers) else fallback)
        return merged
