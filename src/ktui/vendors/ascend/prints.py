"""The output of `T.printf` and `T.dump_tensor`, which is Ascend C's DumpTensor text."""

import re

from ktui.analysis.correctness.prints import LineReader, PrintCollector, parse_number
from ktui.vendors.features.prints import PrintFormat

_CORE = re.compile(r"\s*\[(?P<kind>AI[VC]) Block (?P<number>\d+)(?:/\d+)?\] ?")
_DUMP_HEAD = re.compile(r"DumpHead: *(?:(?P<kind>[A-Z]+)-|block_id=)(?P<number>\d+)")
_FIELD = re.compile(r"(\w+)=([^,\s]*)")
_TOKEN = re.compile(r"[^\s,\[\]]+")
_ABSENT = "-"
_CUT = "..."


class _DumpReader:
    def __init__(self, collector: PrintCollector) -> None:
        self._collector = collector
        self._block = ""
        self._label = ""
        self._fields: dict[str, str] | None = None
        self._index = 0
        self._depth = 0

    def read(self, line: str) -> bool:
        if core := _CORE.match(line):
            self._block, line = f"{core['kind']} {core['number']}", line[core.end() :]
        line = line.strip()
        if head := _DUMP_HEAD.search(line):
            self._block, self._fields = f"{head['kind'] or ''} {head['number']}".strip(), None
        elif line.startswith("DumpTensor:"):
            self._fields = {**dict(_FIELD.findall(line[:1000])), "label": self._label}
            self._label, self._index, self._depth = "", 0, 0
        elif not (line.startswith("CANN Version:") or self._values(line)):
            if line:
                # People name a dump with a printf just before it.
                self._fields, self._label = None, line.removesuffix(":") if line.endswith(":") else ""
            return False
        return True

    def _values(self, line: str) -> bool:
        fields = self._fields
        if fields is None or not line:
            return False
        if line == _CUT:
            return True
        closed = self._index > 0 and self._depth < 0
        tokens = [token for token in _TOKEN.findall(line) if token != _CUT]
        numbers = [parse_number(token) for token in tokens]
        if closed or any(n is None and t != _ABSENT for n, t in zip(numbers, tokens, strict=True)):
            return False
        nested = line.startswith("[[")
        group = self._collector.group(
            f"{fields['label']} desc={fields.get('desc', '?')}".strip(),
            self._block,
            f"{fields.get('position', '')}@{fields.get('addr', '?')}",
            fields.get("data_type", "").removeprefix("DT_").lower(),
            len(_TOKEN.findall(line.partition("]")[0])) if nested and "]" in line else None,
        )
        for number in numbers:
            if number is not None:
                self._collector.add(group, self._index, number)
            self._index += 1
        self._depth += line.count("[") - line.count("]")
        if self._depth == 0 and "]" in line:
            self._depth = -1
        return True


class AscendPrints(PrintFormat):
    marker = r"(?:\[AI[VC] Block \d+\] )?DumpTensor: desc="

    def reader(self, collector: PrintCollector) -> LineReader:
        return _DumpReader(collector).read


FEATURE = AscendPrints
