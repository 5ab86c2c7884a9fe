"""The state of a running sweep, which its builders and runners share."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timezone

from ktui.model.sweep_events import RunOrder
from ktui.model.task import Task
from ktui.model.tuning import PENDING, Sweep, Trial
from ktui.workbench.tuning.store import TuningStore

_BACKLOG = 8
"""With several hosts, none takes more while this many wait for its devices."""


class Board:
    """Trials are known by their number in `Sweep.rows`."""

    def __init__(
        self,
        sweep: Sweep,
        hosts: Iterable[str],
        task: Task,
        on_update: Callable[[Sweep], None],
        stored: Mapping[str, Trial] | None = None,
    ) -> None:
        """`stored` has, by key, the trials that may be reused if their kernel turns out to be the same."""
        self._stored = stored or {}
        self._sweep = sweep
        self._task = task
        self._on_update = on_update
        self._store = TuningStore()
        self._changed = threading.Condition()
        self.trials = list(sweep.rows)
        numbers = {trial.key: number for number, trial in enumerate(self.trials)}
        self._listed = [numbers[trial.key] for trial in sweep.trials]
        self._queued = deque(number for number, trial in enumerate(self.trials) if trial.status in PENDING)
        self._open = set(self._queued)
        self._held_by: dict[int, str] = {}
        self._waiting: dict[str, deque[int]] = {host: deque() for host in hosts}
        self._orders: dict[tuple[str, int], RunOrder] = {}
        self._failure: Exception | None = None
        self._closed = False

    @property
    def sweep(self) -> Sweep:
        return replace(
            self._sweep, baseline=self.trials[0], trials=tuple(self.trials[n] for n in self._listed)
        )

    def note(self, text: str) -> None:
        with self._changed:
            if text not in self._sweep.notes:
                self._sweep = replace(self._sweep, notes=(*self._sweep.notes, text))
                self._publish()

    def take_to_build(self, host: str, wait: bool) -> int | None:
        def available() -> bool:
            shared = len(self._waiting) > 1
            return bool(self._queued) and not (shared and len(self._waiting[host]) >= _BACKLOG)

        with self._changed:
            if wait:
                self._changed.wait_for(lambda: self._dismissed(host) or available())
            if self._dismissed(host) or not available():
                return None
            number = self._queued.popleft()
            self._held_by[number] = host
            self._set(number, replace(self.trials[number], status="compiling"))
            return number

    def offer(self, host: str, number: int, trial: Trial, order: RunOrder) -> None:
        with self._changed:
            if not self._dismissed(host):
                self._orders[host, number] = order
                self._waiting[host].append(number)
                self._set(number, replace(trial, status="waiting"))

    def take_to_run(self, host: str, place: str) -> int | None:
        """`None` once every trial has its result."""
        with self._changed:
            self._changed.wait_for(lambda: self._dismissed(host) or self._waiting[host] or not self._open)
            if self._dismissed(host) or not self._open:
                return None
            number = self._waiting[host].popleft()
            self._set(number, replace(self.trials[number], status="running", place=place))
            return number

    def order(self, host: str, number: int) -> RunOrder:
        """One that another host built, or an earlier sweep, has no library here: the runner builds it."""
        config = self.trials[number].config if number else {}
        return self._orders.get((host, number)) or RunOrder(dict(config))

    def stored_fingerprint(self, number: int) -> str:
        stored = self._stored.get(self.trials[number].key)
        return stored.fingerprint if stored else ""

    def reuse(self, number: int) -> None:
        with self._changed:
            trial = self.trials[number]
            self._open.discard(number)
            self._set(number, replace(self._stored[trial.key], config=trial.config, resumed=True))

    def settle(self, number: int, trial: Trial) -> None:
        trial = replace(trial, finished_at=datetime.now(timezone.utc).isoformat(timespec="seconds"))
        self._store.save(self._sweep.study, [trial])
        with self._changed:
            self._open.discard(number)
            self._set(number, trial)

    def revise(self, trials: dict[int, Trial]) -> None:
        with self._changed:
            for number, trial in trials.items():
                self.trials[number] = trial
            self._publish()

    def drop(self, host: str, error: Exception) -> None:
        """Hands a host's unfinished trials to the others. The loss of the last one ends the sweep."""
        with self._changed:
            if self._dismissed(host):
                return
            del self._waiting[host]
            if not self._waiting:
                self.fail(error)
                return
            for number in sorted(self._open):
                if self._held_by.get(number) == host:
                    del self._held_by[number]
                    self._queued.append(number)
                    self.trials[number] = replace(self.trials[number], status="queued")
            self.note(f"Went on without {host}: {str(error).splitlines()[0]}")
            self._changed.notify_all()

    def fail(self, error: Exception) -> None:
        with self._changed:
            self._failure = self._failure or error
            self.close()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def has(self, host: str) -> bool:
        return not self._dismissed(host)

    def wait(self) -> None:
        """Until every trial has its result."""
        with self._task.stopping_with(self.close), self._changed:
            self._publish()
            self._changed.wait_for(lambda: self._closed or not self._open)
        self._task.check()
        if self._failure:
            raise self._failure

    def _dismissed(self, host: str) -> bool:
        return self._closed or host not in self._waiting

    def _set(self, number: int, trial: Trial) -> None:
        # A host that was given up may still deliver a result, while another has begun on the same trial.
        if number in self._open or trial.status not in PENDING:
            self.trials[number] = trial
        self._publish()
        self._changed.notify_all()

    def _publish(self) -> None:
        if not self._closed:
            done = len(self.trials) - len(self._open)
            self._task.report(f"Sweeping: {done} of {len(self.trials)}", done / len(self.trials))
            self._on_update(self.sweep)
