import contextlib
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ktui.config import Config, HostSettings
from ktui.hosts.command_log import CommandLog
from ktui.hosts.host import Host
from ktui.hosts.job import LinkLostError, Preparation, Runtime
from ktui.model import errors
from ktui.model.task import Task
from ktui.model.wire import Progress
from ktui.worker.core import processes as worker_processes
from tests.hosts import jobs
from tests.support import needs, processes

JOBS = "tests.hosts.jobs"


def make_host(mark):
    config = Config(hosts={"local": HostSettings(env={processes.MARK: mark})})
    return contextlib.closing(Host("local", config, CommandLog(), (JOBS,)))


@pytest.fixture(scope="module")
def mark():
    return processes.new_mark()


@pytest.fixture(scope="module")
def host(mark):
    with make_host(mark) as host:
        yield host


def sleepers(mark):
    return [command for command in processes.marked(mark).values() if command.startswith("sleep 70")]


def start_family(host, mark, then, **options):
    job = host.start(jobs.family(then), **options)
    events = job.events()
    pids = vars(next(events))
    processes.eventually(lambda: len(sleepers(mark)) == 3)
    job.send("go on")
    return job, events, pids


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def test_values_come_back_as_they_went(host):
    value = {"bytes": bytes(range(256)) * 4000, "text": "芝麻 \udc80 \0", "list": [1, 2.5, None, True]}
    assert host.call(jobs.echo(value)) == value


def test_a_job_asks_and_answers_in_records(host):
    start, end = jobs.Point("a", (1, 2)), jobs.Point("b", (3, 4))
    job = host.start(jobs.converse(start))
    events = job.events()
    progress, question = next(events), next(events)
    assert (progress, question) == (Progress("listening", 0.5), jobs.WhereTo(start))
    job.answer(question, end)
    assert list(events) == []
    assert job.result == [start, end]


def test_a_result_of_the_wrong_type_is_refused_on_arrival(host):
    with pytest.raises(errors.KtuiError, match=r"cannot read: Expected `array`, got `str` - at `\$.place`"):
        host.call(jobs.break_the_contract())


def test_many_jobs_at_once_leave_no_descriptor_or_thread(host):
    def load():
        return [
            len(os.listdir(f"/proc/{pid}/{part}")) for pid in (nursery, parent_of(nursery)) for part in parts
        ]

    nursery, parts = host.call(jobs.whereabouts())["parent"], ("fd", "task")
    before = load()
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda n: host.call(jobs.echo(n), timeout=100), range(64))
        assert list(answers) == list(range(64))
    processes.eventually(lambda: all(now <= then for now, then in zip(load(), before, strict=True)), load)


def test_a_finished_job_leaves_no_process(host, mark):
    _, events, _ = start_family(host, mark, "return")
    assert list(events) == []
    processes.wait_until_none(mark, "sleep")


def test_a_cancel_ends_every_descendant(host, mark):
    job, events, _ = start_family(host, mark, "hang")
    job.cancel()
    with pytest.raises(errors.CancelledError):
        list(events)
    processes.wait_until_none(mark, "sleep")


def test_a_crash_names_its_signal_and_ends_every_descendant(host, mark):
    _, events, _ = start_family(host, mark, "crash")
    printed = []
    with pytest.raises(errors.JobCrashedError, match="SIGSEGV"):
        printed.extend(event.text for event in events)
    assert "in family" in "".join(printed)
    processes.wait_until_none(mark, "sleep")


def test_a_time_limit_names_the_program_and_closes_its_log_entry(host, mark):
    with pytest.raises(errors.JobTimeoutError, match=r"sleep: .* 1 s"):
        host.run(["sleep", "705"], timeout=1)
    assert host.log.entries()[-1].status == -signal.SIGKILL
    processes.wait_until_none(mark, "sleep")


def test_a_cancelled_task_starts_nothing(host, tmp_path):
    task = Task()
    task.cancel()
    with pytest.raises(errors.CancelledError):
        host.run(["touch", str(tmp_path / "ran")], task=task)
    host.run(["true"])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("victim", "error"),
    [("runner", errors.JobCrashedError), ("nursery", errors.JobCrashedError), ("supervisor", LinkLostError)],
)
def test_kill_9_of_any_part_leaves_no_process_and_the_next_job_works(host, mark, victim, error):
    _, events, pids = start_family(host, mark, "hang")
    os.kill({**pids, "supervisor": parent_of(pids["nursery"])}[victim], signal.SIGKILL)
    with pytest.raises(error, match="SIGKILL"):
        list(events)
    processes.wait_until_none(mark, "sleep")
    assert host.call(jobs.echo(1)) == 1


def test_closing_ends_jobs_and_removes_the_scratch_folder():
    with make_host(mark := processes.new_mark()) as host:
        scratch = Path(host.scratch())
        assert scratch.stat().st_mode & 0o777 == 0o700
        _, events, _ = start_family(host, mark, "hang")
    with pytest.raises(LinkLostError, match="closed"):
        list(events)
    assert not scratch.exists()
    processes.wait_until_none(mark)


def test_a_killed_ktui_takes_its_jobs_and_a_hung_import_with_it():
    program = f"""
from ktui.hosts.job import Runtime
from ktui.workbench.bench import Bench
from ktui.hosts.host import Host
from {JOBS} import FAMILY, echo
bench = Bench()
host = Host("local", bench.config, bench.log, ("{JOBS}",))
host.start(echo(1), runtime=Runtime(warm="{JOBS}:warm_for_ever"))
host.run(["sh", "-c", FAMILY + "wait"])
"""
    mark = processes.new_mark()
    env = {**os.environ, processes.MARK: mark}
    with subprocess.Popen([sys.executable, "-c", program], env=env, cwd=needs.ROOT) as ktui:
        processes.eventually(lambda: len(sleepers(mark)) == 4)
        ktui.kill()
    processes.wait_until_none(mark)


def test_the_next_worker_removes_an_abandoned_scratch_folder_but_not_a_living_one(host):
    living = Path(host.scratch())
    abandoned = living.with_name(living.name[:-8] + os.urandom(4).hex())
    abandoned.mkdir()
    for folder in (living, abandoned):
        os.utime(folder, (0, 0))
    with make_host("") as another:
        another.scratch()
        processes.eventually(lambda: not abandoned.exists())
    assert living.exists()


def test_a_flood_is_bounded_and_keeps_both_ends(host):
    parts = []
    assert host.call(jobs.flood(), on_event=lambda event: parts.append(event.text)) == "done"
    text = "".join(parts)
    assert text.startswith("first line\n") and text.endswith("last line\n") and "left out" in text
    assert len(text) < 400_000


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("exit", r"exit\(4\)"),
        ("bug", "Internal.*KeyError"),
        ("object", "cannot be sent"),
        ("garbage", "SIGKILL"),
    ],
)
def test_a_broken_job_fails_alone(host, how, message):
    with pytest.raises(errors.KtuiError, match=message):
        host.call(jobs.fail(how))
    assert host.call(jobs.echo(1)) == 1


def test_a_forked_copy_of_a_job_does_not_answer(host):
    assert host.call(jobs.fail("fork")) == "parent"


def test_imports_stay_warm_and_a_runner_is_prepared(host):
    runtime = Runtime(
        warm=f"{JOBS}:warm", prepare=Preparation(f"{JOBS}:prepare", {"name": "a"}), idle_seconds=0.5
    )
    first, second = (host.call(jobs.whereabouts(), runtime=runtime) for _ in range(2))
    assert first["warmed_in"] == second["warmed_in"] == second["parent"]
    assert first["pid"] != second["pid"]
    assert second["prepared_in"] == [second["pid"], "a", True]
    processes.eventually(lambda: not worker_processes.children(second["parent"]))


def test_a_runner_prepared_for_other_work_makes_way(host):
    def run(name):
        runtime = Runtime(warm=f"{JOBS}:warm", prepare=Preparation(f"{JOBS}:prepare", {"name": name}))
        return host.call(jobs.whereabouts(), runtime=runtime)

    def new_spare(besides):
        def others():
            return set(worker_processes.children(nursery)) - besides

        processes.eventually(others)
        return others().pop()

    first = run("a")
    nursery = first["parent"]
    for_a = new_spare({first["pid"]})
    second = run("b")
    assert second["pid"] != for_a and second["prepared_in"][1] == "b"
    for_b = new_spare({for_a, second["pid"]})
    assert worker_processes.children(nursery) == [for_b]
    assert run("b")["pid"] == for_b


def test_a_failed_import_is_tried_again(host, tmp_path):
    runtime = Runtime(warm=f"{JOBS}:warm", env={"NEEDED": str(tmp_path / "needed")})
    with pytest.raises(errors.UnavailableError, match="No module named 'needed'"):
        host.call(jobs.echo(1), runtime=runtime)
    (tmp_path / "needed").touch()
    assert host.call(jobs.echo(1), runtime=runtime) == 1


@pytest.mark.parametrize(
    ("runtime", "message"),
    [
        (Runtime(warm=f"{JOBS}:warm_and_crash"), r"SIGABRT.*while it loaded\.\nthe library's last words"),
        (Runtime(python="/no/such/python"), "Cannot run /no/such/python"),
        (Runtime(python="false"), "false exited with status 1"),
    ],
)
def test_an_interpreter_that_cannot_start_is_named(host, runtime, message):
    with pytest.raises(errors.UnavailableError, match=message):
        host.call(jobs.echo(1), runtime=runtime)


def test_a_program_gets_its_input_folder_and_variables(host, tmp_path):
    script = 'cat; echo "$PWD $GREETING" >&2; sleep 706 & exit 3'
    done = host.run(["sh", "-c", script], cwd=str(tmp_path), env={"GREETING": "$(hi)"}, stdin=bytes(300_000))
    assert (done.status, done.stdout, done.stderr) == (3, bytes(300_000), f"{tmp_path} $(hi)\n".encode())


def test_a_missing_program_and_a_missing_folder_are_told_apart(host):
    with pytest.raises(errors.UnavailableError, match="Cannot run no-such-tool"):
        host.run(["no-such-tool"])
    with pytest.raises(errors.InputError, match="Cannot work in /no/such"):
        host.run(["true"], cwd="/no/such")


def test_children_are_found_on_a_kernel_that_does_not_list_them(monkeypatch):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child, monkeypatch.context() as patch:
        patch.setattr(os.path, "exists", lambda _: False)
        found = worker_processes.children(os.getpid())
    assert child.pid in found and os.getppid() not in found


def test_a_module_of_the_working_folder_does_not_shadow_the_library(tmp_path, monkeypatch):
    (tmp_path / "json.py").write_text("raise SystemExit('shadowed')")
    monkeypatch.chdir(tmp_path)
    with make_host("") as host:
        assert host.run(["pwd"]).stdout == f"{tmp_path}\n".encode()


def test_a_local_program_runs_where_the_caller_now_is(host, tmp_path, monkeypatch):
    host.connect()
    monkeypatch.chdir(tmp_path)
    assert host.run(["pwd", "-P"]).text.strip() == str(tmp_path.resolve())
