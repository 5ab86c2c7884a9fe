"""Keeps a host's link up: one attempt at a time, a status for the screen, and retries after a drop."""

import contextlib
import copy
import functools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ktui.hosts.command_log import CommandLog
from ktui.hosts.diagnosis import LoginError
from ktui.hosts.dialing import NEW_KEY, Dial, dial
from ktui.hosts.job import LinkLostError
from ktui.hosts.link import Link, LinkListener, Terms
from ktui.hosts.route import Route
from ktui.model.errors import CancelledError, KtuiError, UnavailableError
from ktui.model.hosts import Attendant, LinkStatus
from ktui.model.task import Task

_RETRY_SECONDS = (0.2, 1, 2, 3, 5, 5, 10, 10, 10, 30)


@dataclass(frozen=True)
class Plan:
    terms: Terms
    route: Route
    payload: bytes = field(repr=False)
    connect_seconds: float
    reconnect: bool


class Connection:
    def __init__(self, name: str, plan: Callable[[], Plan], log: CommandLog, attendant: Attendant) -> None:
        self.status = LinkStatus()
        self._name = name
        self._plan = plan
        self._log = log
        self._attendant = attendant
        self._link: Link | None = None
        self._dialing = threading.Lock()
        self._failures = 0
        self._hold: KtuiError | None = None
        """While set, only `connect` dials: a poll must not bring back a login that the user turned down."""
        self._session = Task()
        """Cancelled to end the attempts and retries that are under way."""
        self._dropped = False

    def link(self, task: Task) -> Link:
        """Connects if need be. Callers that wait for the same attempt share its failure."""
        if (link := self._link) and not link.loss:
            return link
        failures = self._failures
        with self._turn(task):
            if (link := self._link) and not link.loss:
                return link
            if self._failures != failures and self.status.error:
                raise copy.copy(self.status.error)
            if self._hold:
                raise type(self._hold)(self._hold.cause, "Choose it in the host picker to connect again.")
            return self._attempt(task)

    def connect(self, task: Task) -> None:
        self._hold = None
        self.link(task)

    def close(self, hold: KtuiError | None = None) -> None:
        self._hold = hold
        session, self._session = self._session, Task()
        session.cancel()
        # An attempt ends its ssh before it gives up its turn, unless it is stuck on a terminal's prompt.
        if self._dialing.acquire(timeout=3):
            self._dialing.release()
        link, self._link, self._dropped = self._link, None, False
        if link:
            link.close()
        self._show(LinkStatus())

    @contextlib.contextmanager
    def _turn(self, task: Task) -> Iterator[None]:
        while not self._dialing.acquire(timeout=0.1):
            task.check()
            task.report(self._progress(self.status.detail))
        try:
            task.check()
            yield
        finally:
            self._dialing.release()

    def _attempt(self, task: Task) -> Link:
        before, attempt = self.status, Task()
        try:
            with task.stopping_with(attempt.cancel), self._session.stopping_with(attempt.cancel):
                link, notice = self._dial(self._plan(), attempt, task)
        except CancelledError:
            self._show(before)
            raise
        except KtuiError as error:
            self._failures += 1
            refused = isinstance(error, LoginError)
            if refused and self._attendant.on_status:
                self._hold = error
            self._dropped &= not refused
            self._show(LinkStatus("reconnecting" if self._dropped else "failed", error=error))
            raise
        self._link, self._dropped = link, False
        self._show(LinkStatus("connected", notice))
        link.begin()
        return link

    def _dial(self, plan: Plan, attempt: Task, caller: Task) -> tuple[Link, str]:
        def tell(news: str) -> None:
            self._show(LinkStatus("reconnecting" if self._dropped else "connecting", news, self.status.error))
            if not plan.route.is_direct:
                caller.report(self._progress(news))

        tell("")
        record = functools.partial(self._log.record, self._name)
        opening = plan.payload + plan.terms.hello()
        order = Dial(self._name, plan.route, opening, plan.connect_seconds, self._attendant.prompter, tell)
        with self._logged(plan.route):
            carrier, early = dial(order, attempt)
        listener = LinkListener(record, self._silence_changed, functools.partial(self._lost, plan))
        # The user's ssh config may accept new keys unasked, but they still get to hear of it.
        added = [line for line in carrier.stderr.splitlines() if NEW_KEY in line]
        return Link(carrier, early, plan.terms, listener), "\n".join(added)

    @contextlib.contextmanager
    def _logged(self, route: Route) -> Iterator[None]:
        status = 1
        if route.shown:
            self._log.record(self._name, route.shown)
        try:
            yield
            status = 0
        finally:
            if route.shown:
                self._log.record(self._name, route.shown, status)

    def _silence_changed(self, silent: bool) -> None:
        self._show(LinkStatus("silent" if silent else "connected"))

    def _lost(self, plan: Plan, loss: LinkLostError) -> None:
        self._dropped = plan.reconnect and self._attendant.on_status is not None
        if not plan.reconnect and self._attendant.on_status:
            self._hold = loss
        self._show(LinkStatus("reconnecting" if self._dropped else "failed", error=loss))
        if self._dropped:
            threading.Thread(
                target=self._retry, args=(self._session,), name="ktui retry", daemon=True
            ).start()

    def _retry(self, session: Task) -> None:
        delays = iter(_RETRY_SECONDS)
        with contextlib.suppress(CancelledError):
            while self._dropped:
                session.sleep(next(delays, _RETRY_SECONDS[-1]))
                with contextlib.suppress(UnavailableError):
                    if self._dropped:
                        self.link(session)

    def _progress(self, news: str) -> str:
        return f"Connecting to {self._name}" + (f": {news}" if news else "")

    def _show(self, status: LinkStatus) -> None:
        self.status = status
        if on_status := self._attendant.on_status:
            on_status(self._name, status)
