import os
import sys
import threading

import pytest

from ktui.config import Config, HostSettings
from ktui.config.schema import RemoteSettings
from ktui.hosts.job import LinkLostError
from ktui.hosts.route import fit_launcher
from ktui.model.errors import CancelledError, UnavailableError
from ktui.model.task import Task
from ktui.workbench.bench import Bench
from ktui.worker.jobs import commands, files
from tests.hosts.jobs import FAMILY
from tests.support import processes


@pytest.mark.parametrize(
    ("given", "fitted"),
    [
        ("docker exec -i box", "docker exec -i box"),
        ("sudo docker exec -it -u me box", "sudo docker exec -i -u me box"),
        ("docker exec -u me -t box env -i", "docker exec -i -u me box env -i"),
        ("podman run --rm image", "podman run -i --rm image"),
        ("kubectl -n ml exec pod", "kubectl -n ml exec -i pod --"),
        ("kubectl exec -ti pod -- taskset -t", "kubectl exec -i pod -- taskset -t"),
        (
            "/usr/bin/srun --pty -t 30 --gres=gpu:1",
            "/usr/bin/srun --unbuffered --ntasks=1 -t 30 --gres=gpu:1",
        ),
        ("docker exec -itu root box ls -t", "docker exec -i -u root box ls -t"),
        ("docker exec -tiuroot -w /t box", "docker exec -i -uroot -w /t box"),
        ("kubectl exec pod -itc main", "kubectl exec -i pod -c main --"),
        ("srun -l -p gpu -Qln1 bash -l", "srun --unbuffered --ntasks=1 -p gpu -Qn1 bash -l"),
        ("conda run -t x", "conda run -t x"),
    ],
)
def test_launchers_are_fitted_to_a_byte_stream(given, fitted):
    assert fit_launcher(given) == tuple(fitted.split())


def test_a_launcher_works_with_and_without_ssh(sshd):
    launcher = ("env", "INSIDE=it's a $(box)!")
    hosts = {"near": HostSettings(launcher=launcher), "far": HostSettings(ssh="gpu1", launcher=launcher)}
    with Bench(sshd.config(hosts=hosts)) as bench:
        for name, home in (("near", os.environ["HOME"]), ("far", sshd.home)):
            assert (
                bench.host(name).run(["printenv", "INSIDE", "HOME"]).stdout.decode()
                == f"it's a $(box)!\n{home}\n"
            )
    sshd.wait_until_idle()


@pytest.mark.parametrize(
    ("launcher", "message"),
    [
        (
            ("sh", "-c", "echo 'Error: No such container: box' >&2; exit 1"),
            "status 1.\n  Error: No such container",
        ),
        (("no-such-launcher",), "no-such-launcher: not found"),
        (("sh", "-c", 'exec "$@" </dev/null', "sh"), "must pass stdin on"),
    ],
)
def test_a_failed_launcher_is_quoted(launcher, message):
    with Bench(Config(hosts={"box": HostSettings(launcher=launcher)})) as bench:
        with pytest.raises(UnavailableError, match=message):
            bench.host("box").connect()
        assert bench.host("box").status.state == "failed"


def test_the_worker_ends_behind_a_launcher_that_never_closes_its_stdin(tmp_path):
    """As `kubectl exec` does when it is killed."""
    mark, pipe = processes.new_mark(), tmp_path / "stdin"
    os.mkfifo(pipe)
    script = f'{processes.MARK}={mark} setsid "$@" <>{pipe} & exec cat 3>&1 >{pipe}'
    host = HostSettings(launcher=("sh", "-c", script, "sh"), python=sys.executable)
    with Bench(Config(hosts={"pod": host}, remote=RemoteSettings(silence_seconds=3))) as bench:
        bench.host("pod").start(commands.run(["sh", "-c", FAMILY + "wait"]))
        processes.eventually(lambda: "sleep 703 " in processes.marked(mark).values())
    processes.wait_until_none(mark)


@pytest.mark.parametrize("hidden", [False, True], ids=["unbuffered", "buffered"])
def test_bytes_pass_through_srun_intact_and_the_allocation_is_given_back(slurm, hidden):
    launcher = ("sh", "-c", f'exec {" ".join(slurm.launcher())} "$@"', "sh") if hidden else slurm.launcher()
    data = os.urandom(2**20) + b"\r\n\n\x03\x04"
    with Bench(Config(hosts={"cluster": HostSettings(launcher=launcher)})) as bench:
        assert bench.host("cluster").run(["cat"], stdin=data).stdout == data
        assert bench.host("cluster").run(["sh", "-c", "test ! -t 1 && printenv SLURM_JOB_ID"]).status == 0
        assert slurm.jobs() == ["RUNNING"]
    processes.eventually(lambda: not slurm.jobs())
    processes.wait_until_none(slurm.mark)


def test_a_queued_job_shows_and_is_withdrawn_even_behind_ssh(slurm, sshd):
    def cancel_once_queued(message, _):
        if "queued and waiting" in message:
            queued.append(slurm.jobs())
            task.cancel()

    queued, task = [], Task(cancel_once_queued)
    hosts = {"all": slurm.host("--exclusive"), "late": HostSettings(ssh="gpu1", launcher=slurm.launcher())}
    with Bench(sshd.config(hosts=hosts)) as bench:
        bench.host("all").connect()
        with pytest.raises(CancelledError):
            bench.host("late").connect(task)
        assert sorted(queued[0]) == ["PENDING", "RUNNING"]
        processes.eventually(lambda: slurm.jobs() == ["RUNNING"], slurm.jobs)
        threading.Thread(target=slurm.run, args=("scancel", "--partition=main")).start()
        with pytest.raises(LinkLostError):
            bench.host("all").call(files.watch({}))
    processes.wait_until_none(slurm.mark)
