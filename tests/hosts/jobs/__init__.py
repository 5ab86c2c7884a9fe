"""Jobs that misbehave on purpose. They travel with the worker, as a vendor's do."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

from ktui.model.wire import Event, Question
from ktui.worker.core.calls import job

warmed_in = prepared_in = None

# A child, one that leaves the process group, and a daemon whose parent is gone.
FAMILY = "sleep 701 & setsid sleep 702 & (setsid sleep 703 &); "


@dataclass(frozen=True)
class Point:
    name: str
    place: tuple[int, int]


@dataclass(frozen=True)
class WhereTo(Question[Point]):
    start: Point


@dataclass(frozen=True)
class Pids(Event):
    runner: int
    nursery: int


@job
def echo(context, value):
    return value


@job
def converse(context, start: Point) -> list[Point]:
    context.progress("listening", 0.5)
    return [start, context.ask(WhereTo(start))]


@job
def break_the_contract(context) -> Point:
    return Point("a", "nowhere")


@job
def family(context, then):
    subprocess.Popen(["sh", "-c", FAMILY + "wait"])
    context.emit(Pids(os.getpid(), os.getppid()))
    context.receive()
    if then == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if then == "hang":
        time.sleep(700)


@job
def flood(context):
    os.write(1, b"first line\n")
    for _ in range(400):
        os.write(1, b"\xff" * 2**16)
    print("last line")
    return "done"


@job
def fail(context, how):
    if how == "exit":
        sys.exit(4)
    if how == "fork":
        if os.fork():
            os.wait()
            return "parent"
        return "child"
    if how == "garbage":
        os.write(context._stream.fileno(), b"\xff" * 64)
        time.sleep(700)
    return {}["key"] if how == "bug" else object()


def warm():
    global warmed_in
    if not os.path.exists(os.environ.get("NEEDED", "/")):
        raise ImportError("No module named 'needed'")
    warmed_in = os.getpid()


def warm_and_crash():
    print("the library's last words", flush=True)
    os.abort()


def warm_for_ever():
    os.execvp("sleep", ["sleep", "704"])


def prepare(job_comes, name):
    global prepared_in
    prepared_in = [os.getpid(), name, job_comes(30)]


@job
def whereabouts(context):
    return {"pid": os.getpid(), "parent": os.getppid(), "warmed_in": warmed_in, "prepared_in": prepared_in}
