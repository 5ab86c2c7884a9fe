"""Jobs that misbehave on purpose. They travel with the worker, as a vendor's do."""

import os
import signal
import subprocess
import sys
import time

warmed_in = prepared_in = None

# A child, one that leaves the process group, and a daemon whose parent is gone.
FAMILY = "sleep 701 & setsid sleep 702 & (setsid sleep 703 &); "


def echo(context, value):
    return value


def converse(context):
    context.progress("listening", 0.5)
    context.emit("said", text=context.receive().upper())
    return context.receive()


def family(context, then):
    subprocess.Popen(["sh", "-c", FAMILY + "wait"])
    context.emit("pids", runner=os.getpid(), nursery=os.getppid())
    context.receive()
    if then == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if then == "hang":
        time.sleep(700)


def flood(context):
    os.write(1, b"first line\n")
    for _ in range(400):
        os.write(1, b"\xff" * 2**16)
    print("last line")
    return "done"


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


def whereabouts(context):
    return {"pid": os.getpid(), "parent": os.getppid(), "warmed_in": warmed_in, "prepared_in": prepared_in}
