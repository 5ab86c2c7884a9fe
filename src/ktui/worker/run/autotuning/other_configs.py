"""Keeps a kernel from passing by one config while its autotuner may pick another.

With no device, the others are previewed on the launches that the script checks. On a device, they are either
ruled out by their times or said to be unchecked.
"""

import contextlib
import dataclasses
import os
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from ktui.model.text import plural
from ktui.model.tuning import format_config
from ktui.worker.run.adapter.choice import Choice, Config
from ktui.worker.run.adapter.hooks import Hooks
from ktui.worker.run.adapter.kernel import CannotRunError, HostKernel, plain
from ktui.worker.run.building import Builds
from ktui.worker.run.checks.ledger import Outcome
from ktui.worker.run.correctness.print_log import output_appended_to
from ktui.worker.run.launching import problem_of
from ktui.worker.run.limits import deadline
from ktui.worker.run.patching import replaced
from ktui.worker.run.provenance.origins import Output, origin_of, tensors_in, upstream_of
from ktui.worker.run.state import RunState
from ktui.worker.run.tensors.comparing import CheckedPair, chosen_tolerance, measure
from ktui.worker.run.tensors.snapshots import copies

_SECONDS_FOR_EACH_FUNCTION = 2.0
"""Of the CPU's time. The other configs also get as long again as the function's own launches have taken."""
_SECONDS_FOR_REPEATS = 1.0
"""What each function gets besides, for launches of a size that has been tried with other values."""
_LAUNCH_SECONDS = 10.0
_WAITING_OF_EACH_PROBLEM = 4
"""Launches that are kept for a check which has not come yet."""
_LAUNCHES_KEPT = 128

_Alike = Sequence[Config]
"""Configs that compute the same, so that one run stands for all."""


@dataclass(eq=False)
class _Launch:
    kernel: HostKernel
    choice: Choice
    problem: Hashable
    inputs: list[Any]
    outputs: dict[str, Any]
    """Copies, since the script may go on to change its own."""
    addresses: dict[str, int]
    seconds: float
    restored: Collection[str] | None
    """As the choice had it at this launch."""
    is_tried: bool = False
    differing: list[tuple[_Alike, dict[str, Any]]] = field(default_factory=list)
    """The outputs of other configs that are not the same to the last digit, until each has been judged."""


class OtherConfigs(Hooks):
    def __init__(self, run: RunState, builds: Builds) -> None:
        self._run = run
        self._builds = builds
        self._launches: list[_Launch] = []
        self._choices: dict[tuple[HostKernel, Hashable], Choice] = {}
        """For each problem that a tuned kernel was launched on."""
        self._variants: dict[tuple[HostKernel, str], HostKernel] = {}
        self._seconds_left: dict[Hashable, float] = defaultdict(lambda: _SECONDS_FOR_EACH_FUNCTION)
        self._seconds_for_repeats: dict[Hashable, float] = defaultdict(lambda: _SECONDS_FOR_REPEATS)
        self._tolerances: dict[tuple[int, Hashable, str], set[tuple[float, float]]] = defaultdict(set)
        """Those of the checks that compare only a part of an output, or its values in another order."""
        self._unchecked: dict[HostKernel, set[str]] = defaultdict(set)
        self._tried: set[tuple[HostKernel, Hashable]] = set()
        self._not_kept: set[tuple[HostKernel, Hashable]] = set()
        """The problems whose latest launch was not kept."""
        self._doubts: dict[HostKernel, str] = {}
        self._refuted: set[HostKernel] = set()

    @contextlib.contextmanager
    def launching(self, kernel: HostKernel, args: Sequence[Any]) -> Iterator[None]:
        choice, launcher = kernel.choice, kernel.launcher
        if not (choice and choice.others and launcher):
            yield
            return
        problem = problem_of(args)
        self._choices.setdefault((kernel, problem), choice)
        if self._run.on_device(kernel) or not kernel.is_listed:
            yield
            return
        if not (self._has_room_for(kernel, problem) and _distinct(kernel, choice)):
            self._not_kept.add((kernel, problem))
            yield
            return
        self._not_kept.discard((kernel, problem))
        inputs, results, started = copies(args), [], _cpu_seconds()

        def record(*passed: Any, **options: Any) -> Any:
            results.append(launcher(*passed, **options))
            return results[-1]

        with replaced(kernel, "launcher", record):
            yield
        seconds, written = _cpu_seconds() - started, dict(kernel.named_outputs(args, results[-1]))
        if (kernel, problem) not in self._tried:
            self._seconds_left[kernel.function] += seconds
        outputs = {name: _comparable(tensor).clone() for name, tensor in written.items()}
        addresses = {name: tensor.data_ptr() for name, tensor in written.items()}
        launch = _Launch(kernel, choice, problem, inputs, outputs, addresses, seconds, choice.restored)
        self._launches.append(launch)
        if len(self._launches) > _LAUNCHES_KEPT:
            self._hold_to_first(self._launches.pop(0))

    def checked(self, kernel: HostKernel, pair: CheckedPair) -> None:
        """The others run now, while the variables that a grid rests on are still those of the launch."""
        if not (self._launches and pair.passed):
            return
        with self._run.own_time():
            # Of launches with the same values, an earlier one is mostly a warm-up.
            launches = (one for one in reversed(self._launches) if one.kernel is kernel)
            found = ((one, name) for one in launches for name in one.outputs if _holds(pair, one, name))
            outputs = origin_of(pair.actual).outputs
            if held := next(found, None):
                self._try_others(held[0])
                self._hold_to_check(*held, pair)
            else:
                for one in outputs:
                    if one.kernel == kernel.index:
                        self._try_latest(kernel, one.problem)
                    if pair.is_scripts_tolerance and not pair.mismatches:
                        self._tolerances[one.kernel, one.problem, one.name].add((pair.rtol, pair.atol))
            feeding = {(one.kernel, one.problem) for one in upstream_of(outputs)}
            for launch in reversed(self._launches):
                is_new = (launch.kernel, launch.problem) not in self._tried
                if is_new and (launch.kernel.index, launch.problem) in feeding:
                    self._try_others(launch)

    def close(self) -> None:
        """Tells the ledger what is still in doubt. Call it after the last check."""
        ledger = self._run.judge.ledger
        fed = ledger.passes_fed() if self._choices else {}
        later_kernels: dict[HostKernel, set[int]] = defaultdict(set)
        for (kernel, problem), choice in self._choices.items():
            later = fed.get((kernel.index, problem), ())
            if later or problem in ledger.problems_passed(kernel.index):
                later_kernels[kernel].update(later)
                self._conclude(kernel, problem, choice)
        for kernel, doubt in self._doubts.items():
            ledger.left_out(kernel.index, doubt)
            for index in later_kernels[kernel]:
                ledger.left_out(index, f"it is fed by {kernel.name}, which is in doubt with another config")
        for kernel, unchecked in self._unchecked.items():
            count = plural(len(unchecked), "config")
            if ledger.has_any_pass(kernel.index):
                ledger.left_out(kernel.index, f"{count} that its autotuner may pick went unchecked")
            for index in later_kernels[kernel]:
                ledger.left_out(index, f"it is fed by {kernel.name}, of which {count} went unchecked")

    def _conclude(self, kernel: HostKernel, problem: Hashable, choice: Choice) -> None:
        launches = self._launches_of(kernel, problem)
        if launches and (kernel, problem) not in self._tried:
            self._try_others(launches[-1])
        if (kernel, problem) not in self._tried:
            self._leave_out(kernel, _distinct(kernel, choice))
        for launch in launches:
            self._hold_to_first(launch)

    def _launches_of(self, kernel: HostKernel, problem: Hashable) -> list[_Launch]:
        return [one for one in self._launches if (one.kernel, one.problem) == (kernel, problem)]

    def _has_room_for(self, kernel: HostKernel, problem: Hashable) -> bool:
        if (kernel, problem) in self._tried and self._seconds_for_repeats[kernel.function] <= 0:
            return False
        return sum(not one.is_tried for one in self._launches_of(kernel, problem)) < _WAITING_OF_EACH_PROBLEM

    def _try_latest(self, kernel: HostKernel, problem: Hashable) -> None:
        """It is for a check that holds no kept output as it is, and so is taken to be of the latest."""
        if (kernel, problem) in self._not_kept:
            self._leave_out(kernel, _distinct(kernel, self._choices[kernel, problem]))
        elif launches := self._launches_of(kernel, problem):
            self._try_others(launches[-1])

    def _repeats_a_tried_one(self, launch: _Launch) -> bool:
        return any(
            one.is_tried and not any(_differ(one.outputs[name], new) for name, new in launch.outputs.items())
            for one in self._launches_of(launch.kernel, launch.problem)
            if one is not launch and one.outputs.keys() == launch.outputs.keys()
        )

    def _try_others(self, launch: _Launch) -> None:
        kernel = launch.kernel
        if launch.is_tried:
            return
        is_repeat = (kernel, launch.problem) in self._tried
        seconds_left = self._seconds_for_repeats if is_repeat else self._seconds_left
        launch.is_tried = True
        self._tried.add((kernel, launch.problem))
        unreached = []
        for alike in _distinct(kernel, launch.choice):
            if seconds_left[kernel.function] < launch.seconds:
                unreached.append(alike)
                continue
            self._run.context.progress(f"Checking {kernel.name} with {_text(alike[0])}")
            started = _cpu_seconds()
            with output_appended_to(os.devnull):
                self._try(launch, alike)
            seconds_left[kernel.function] -= _cpu_seconds() - started
        if unreached and not self._repeats_a_tried_one(launch):
            self._leave_out(kernel, unreached)
        launch.inputs = [_shape_and_type(arg) for arg in launch.inputs]

    def _try(self, launch: _Launch, alike: _Alike) -> None:
        kernel, variant = launch.kernel, None
        try:
            variant = self._variant(kernel, alike[0])
            outputs = self._outputs_of(variant, launch)
        except Exception:
            self._note_failure(launch, alike, variant)
            return
        before = {one.name: arg for one, arg in zip(kernel.passed_parameters, launch.inputs, strict=False)}
        for name in sorted(outputs.keys() - launch.outputs.keys()):
            if _differ(outputs.pop(name), _comparable(before[name])):
                self._doubt(kernel, alike, f"it also writes {name}, which no check compares")
        outputs = {name: one for name, one in outputs.items() if _differ(one, launch.outputs[name])}
        launch.differing.append((alike, outputs))
        if not kernel.doubts:
            for doubt in variant.doubts:
                self._doubt(kernel, alike, doubt)

    def _note_failure(self, launch: _Launch, alike: _Alike, variant: HostKernel | None) -> None:
        """Only a fault or a compiler's error is held against a config. Anything else may be the preview's."""
        if self._first_to_build(launch.kernel, alike) is None:
            return
        if variant and variant.search and variant.search.faults:
            self._refute(launch, "", alike, Outcome(None, reason=variant.search.faults[0].message))
        elif variant and variant.error and not variant.is_dropped_by_tuner:
            self._refute(launch, "", alike, Outcome(None, reason=variant.error.message.partition("\n")[0]))
        else:
            self._leave_out(launch.kernel, [alike])

    def _variant(self, kernel: HostKernel, config: Config) -> HostKernel:
        if (key := (kernel, _text(config))) not in self._variants:
            self._variants[key] = kernel.variant(config)
        return self._variants[key]

    def _outputs_of(self, variant: HostKernel, launch: _Launch) -> dict[str, Any]:
        if _signature(variant) != _signature(launch.kernel):
            raise CannotRunError("It takes other tensors.")
        self._builds.make_runnable(variant)
        if variant.launcher is None:
            raise CannotRunError(variant.not_run)
        args, is_main = copies(launch.inputs), threading.current_thread() is threading.main_thread()
        with deadline(_LAUNCH_SECONDS + 2 * launch.seconds, "") if is_main else contextlib.nullcontext():
            _launch_as_a_trial(variant, launch, args)
            returned = variant.launcher(*args)
        # It may store to other tensors than the first config does.
        passed = {one.name: arg for one, arg in zip(variant.passed_parameters, args, strict=False)}
        named = {name: passed[name] for name in launch.outputs if name in passed}
        named.update(variant.named_outputs(args, returned))
        return {name: _comparable(tensor) for name, tensor in named.items()}

    def _first_to_build(self, kernel: HostKernel, alike: _Alike) -> str | None:
        """Lowering is slow, so it is asked only of configs that would be held against the kernel."""
        return next((_text(config) for config in alike if self._may_be_picked(kernel, config)), None)

    def _may_be_picked(self, kernel: HostKernel, config: Config) -> bool:
        try:
            variant = self._variant(kernel, config)
        except Exception as error:
            return not kernel.tuner_passes_over(error)
        if not (variant.lowered or variant.error):
            self._builds.lower(variant)
        return not (variant.error and variant.is_dropped_by_tuner)

    def _hold_to_check(self, launch: _Launch, name: str, pair: CheckedPair) -> None:
        """The script has compared this very output, so its reference and its tolerance decide."""
        kernel, first = launch.kernel, launch.outputs[name]
        # Such a reference, as one that takes the kernel's own dropout mask, would follow the config.
        if any(output.kernel == kernel.index for output in origin_of(pair.expected).outputs):
            return
        for alike, outputs in launch.differing:
            if name not in outputs:
                continue
            actual = outputs[name].to(pair.actual.dtype).reshape(pair.actual.shape)
            found = measure(actual, pair.expected, pair.rtol, pair.atol)
            # Where the check lets some elements differ, another order of sums moves their number.
            is_close = found.mismatches <= 2 * pair.mismatches and not (found.is_gross or found.not_finite)
            if is_close and not _exceeds_bound(pair, found.relative_error):
                del outputs[name]
            elif _agree(launch, outputs[name], first):
                del outputs[name]
                why = f"{name} is beyond the check's tolerance, perhaps only by the order of its sums"
                self._doubt(kernel, alike, why)
            elif found.mismatches and not _may_have_been_sorted(launch, name, pair, actual):
                del outputs[name]
                figures = (found.mismatches, found.elements, found.max_abs_error, pair.rtol, pair.atol)
                self._refute(launch, name, alike, Outcome(self._run.current_line(), *figures))

    def _hold_to_first(self, launch: _Launch) -> None:
        """Right kernels differ too, in scratch buffers and in sums for each block, so this fails none."""
        for alike, outputs in launch.differing:
            for name, output in outputs.items():
                first = launch.outputs[name]
                tolerances = self._tolerances[launch.kernel.index, launch.problem, name]
                # Two outputs that both pass may lie on either side of the reference.
                if not _agree(launch, output, first) or any(
                    measure(output, first, 2 * rtol, 2 * atol).mismatches for rtol, atol in tolerances
                ):
                    why = f"{name} has other values, which no check compares as they are"
                    self._doubt(launch.kernel, alike, why)

    def _refute(self, launch: _Launch, name: str, alike: _Alike, found: Outcome) -> None:
        kernel = launch.kernel
        if launch.choice.is_excused:
            self._doubt(kernel, alike, found.reason or f"{name} fails the check")
        elif kernel not in self._refuted and (config := self._first_to_build(kernel, alike)) is not None:
            self._refuted.add(kernel)
            reason = ": ".join(filter(None, (f"with {config}, which its autotuner may pick", found.reason)))
            output = Output(
                kernel.index, name or next(iter(launch.outputs), ""), kernel.function, launch.problem
            )
            self._run.judge.ledger.failed(output, dataclasses.replace(found, reason=reason), is_final=True)

    def _doubt(self, kernel: HostKernel, alike: _Alike, why: str) -> None:
        """The first is enough to keep the kernel from passing."""
        if kernel not in self._doubts and (config := self._first_to_build(kernel, alike)) is not None:
            self._doubts[kernel] = f"with {config}, {why}"

    def _leave_out(self, kernel: HostKernel, groups: Sequence[_Alike]) -> None:
        for alike in groups:
            self._unchecked[kernel].update(map(_text, alike))


def _distinct(kernel: HostKernel, choice: Choice) -> list[list[Config]]:
    """Groups the other configs that compute alike, and leaves out those that compute as the chosen one does.

    The groups with values that no earlier one has had come first, as there may be no time for all.
    """
    ignored = {*kernel.schedule_only} - {*choice.telling_options}

    def computed_by(config: Config) -> frozenset[str]:
        return frozenset(f"{name}={plain(config[name])}" for name in config.keys() - ignored)

    groups: dict[frozenset[str], list[Config]] = defaultdict(list)
    for config in choice.others:
        groups[computed_by(config)].append(config)
    groups.pop(computed_by(choice.config), None)
    seen, rarity = Counter(computed_by(choice.config)), {}
    for values in groups:
        rarity[values] = min((seen[value] for value in values), default=0)
        seen.update(values)
    return [groups[values] for values in sorted(groups, key=rarity.__getitem__)]


def _launch_as_a_trial(variant: HostKernel, launch: _Launch, args: Sequence[Any]) -> None:
    """The tuner's trials leave their updates in any of the script's tensors that it does not restore."""
    updated = {one.name for one in variant.passed_parameters if one.output and one.read}
    if launch.restored is None or updated.issubset(launch.restored):
        return
    assert variant.launcher
    variant.launcher(*args)
    for parameter, arg, before in zip(variant.passed_parameters, args, launch.inputs, strict=False):
        if parameter.name in launch.restored and torch.is_tensor(arg):
            arg.copy_(before)


def _exceeds_bound(pair: CheckedPair, relative_error: float) -> bool:
    """For a bound on a norm or a similarity, which may be stricter than the tolerance for each element."""
    if pair.most_relative_error is None or relative_error <= pair.most_relative_error:
        return False
    return relative_error > 2 * measure(pair.actual, pair.expected).relative_error


def _holds(pair: CheckedPair, launch: _Launch, name: str) -> bool:
    """Returns whether the check is of that output's values, though perhaps reshaped or in another type."""
    actual, output = pair.actual, launch.outputs[name]
    if actual.numel() != output.numel():
        return False
    return not _differ(actual, output.to(actual.dtype).reshape(actual.shape))


def _may_have_been_sorted(launch: _Launch, name: str, pair: CheckedPair, actual: Any) -> bool:
    """A script that sorts an output hands the check a copy, which one config's order may happen to equal."""
    if pair.actual.data_ptr() == launch.addresses[name]:
        return False
    return not _differ(*(tensor.double().flatten().sort().values for tensor in (actual, pair.actual)))


def _differ(one: Any, other: Any) -> bool:
    return one.shape != other.shape or bool(measure(one, other).mismatches)


def _comparable(output: Any) -> Any:
    """Packed floats, which torch cannot convert, come as their bytes."""
    return output.view(torch.uint8) if "float4" in str(output.dtype) else output.detach()


def _agree(launch: _Launch, output: Any, first: Any) -> bool:
    """Returns whether they differ by no more than another order of sums would make them."""
    if output.shape != first.shape:
        return False
    tolerance = chosen_tolerance(first, first, tensors_in(launch.inputs), launch.kernel.outline.multiplies)
    if first.is_floating_point():
        # The first config has left these unwritten, and the script has passed without them.
        output = torch.where(first.double().isnan(), torch.nan, output.double())
    return not measure(output, first, *tolerance).mismatches


def _signature(kernel: HostKernel) -> list[object]:
    return [kernel.returned, *((one.name, one.dtype, one.shape) for one in kernel.passed_parameters)]


def _shape_and_type(arg: Any) -> Any:
    return arg.to("meta") if torch.is_tensor(arg) else None


def _text(config: Config) -> str:
    return format_config(plain(config))


def _cpu_seconds() -> float:
    """A preview may run a compiler. The time of torch's own threads is left out, since they spin."""
    times = os.times()
    return time.thread_time() + times.children_user + times.children_system
