"""Says what one run of a program shows of each of its kernels."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ktui.model.kernel import Check, CheckStatus, Failure, LaunchGroup, Timing
from ktui.model.request import Request
from ktui.worker.core.processes import describe_exit
from ktui.worker.jobs.demangle import demangled
from ktui.worker.program.launches import group_launches
from ktui.worker.program.running import Execution

T = TypeVar("T")

_QUOTED_COLUMNS = 120
_BAD_WORDS = (
    r"fail(?:s|ed|ures?)?|mismatch(?:es|ed)?|incorrect|wrong|(?:not|n't) (?:match|equal|correct|right)"
)
_BAD_NEWS = re.compile(rf"(?:\b|(?=n't))(?:{_BAD_WORDS})\b", re.IGNORECASE)
_NONE_OF_THEM = re.compile(
    rf"(?<![\w.,])(?:0|no|zero)\s+(?:\w+\s+)?(?:{_BAD_WORDS})"
    rf"|(?:{_BAD_WORDS})(?: \w+)?\s*[:=]?\s*0(?!\w|[.,]\d)",
    re.IGNORECASE,
)
# The C library's words for a failed assert. A device's have the block and the thread after the function.
_ASSERTION = re.compile(
    r"^(?:[^:\n]+: )?(?P<file>/[^:\n]+):(?P<line>\d{1,9}): .*?(?P<text>Assertion .*)$", re.M
)


@dataclass(frozen=True)
class Judgement:
    check: Check
    not_run: str = ""
    launches: tuple[LaunchGroup, ...] = ()
    timing: Timing | None = None
    not_timed: str = ""


class Judge:
    def __init__(self, request: Request, run: Execution, can_fail: bool) -> None:
        self._request = request
        self._run = run
        self._can_fail = can_fail
        self._launches = _by_signature(run.log.launches)
        self._refusals = _by_signature(run.log.refusals)

    def of(self, symbol: str) -> Judgement:
        (signature,), log = demangled([symbol]), self._run.log
        if refusal := self._refusals.get(signature):
            return Judgement(_check("fail", f"the runtime refused to launch it: {refusal}"))
        if signature not in self._launches and not log.unseen:
            ended = "never launched it" if self._run.status == 0 else f"{self._ending()} before launching it"
            return Judgement(_check("unchecked", ""), f"The program {ended}.")
        groups = group_launches(self._launches.get(signature, ()))
        not_timed = "" if groups or log.fault else log.unseen or "no launch of it was seen to end"
        timing = self._timing(groups[0]) if groups and not log.fault else None
        return Judgement(self._verdict(not_timed), "", groups, timing, not_timed)

    def failure(self, judgements: Sequence[Judgement]) -> Failure | None:
        """Returns the program's own, where it has a line or no kernel's verdict would show it."""
        run = self._run
        if run.status != 0 and (found := _ASSERTION.search(run.output)):
            return Failure(found["text"].strip(), found["file"], int(found["line"]), detail=found[0])
        if any(one.check.status == "fail" for one in judgements):
            return None
        if run.status != 0:
            return Failure(f"The program {self._ending()}{self._last_words()}")
        return Failure(f"The device reported {run.log.fault}.") if run.log.fault else None

    def _verdict(self, not_timed: str) -> Check:
        run = self._run
        if run.log.fault:
            return _check("fail", f"a kernel of the program faulted: {run.log.fault}")
        if run.status != 0:
            return _check("fail", f"the program {self._ending()}{self._last_words()}")
        if not_timed:
            return _check("unchecked", "exit 0, but ktui cannot tell that this kernel ran")
        lines = (line for line in run.output.splitlines() if _BAD_NEWS.search(_NONE_OF_THEM.sub("", line)))
        if line := next(lines, None):
            return _check("unchecked", f"exit 0, but the program printed {_quoted(line)}")
        if self._refusals:
            return _check("unchecked", "exit 0, but another of its launches was refused")
        if not self._can_fail:
            return _check("unchecked", "exit 0, but its main has no way to fail on a wrong result")
        return _check("pass", "the whole program's own verdict; ktui compared no output")

    def _timing(self, group: LaunchGroup) -> Timing:
        inputs = f"arguments {shlex.join(self._request.args)}" if self._request.args else "no arguments"
        device = self._request.device_name
        return Timing(group.median_ms, group.spread_ms, group.count, device, self._run.method, inputs)

    def _ending(self) -> str:
        if self._run.status is None:
            return f"was killed at the time limit of {self._request.time_limit:g} s"
        return describe_exit(self._run.status)

    def _last_words(self) -> str:
        lines = self._run.output.strip().splitlines()
        return f", after {_quoted(lines[-1])}" if lines else ""


def _check(status: CheckStatus, reason: str) -> Check:
    return Check(status, reason=reason, basis="exit-status")


def _quoted(line: str) -> str:
    return f"“{line.strip()[:_QUOTED_COLUMNS]}”"


def _by_signature(by_symbol: Mapping[str, T]) -> dict[str, T]:
    """The symbol of a kernel in an unnamed namespace may differ from one compilation to the next."""
    return dict(zip(demangled(list(by_symbol)), by_symbol.values(), strict=True))
