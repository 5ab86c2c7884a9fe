import contextlib
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ktui.config import Config, HostSettings
from ktui.config.schema import RemoteSettings
from ktui.hosts import route, ssh_config
from ktui.hosts.job import LinkLostError
from ktui.model.errors import CancelledError, InputError, UnavailableError
from ktui.model.task import Task
from ktui.workbench.bench import Bench
from ktui.workbench.hosts.choices import list_hosts
from ktui.worker.core import processes as worker_processes
from ktui.worker.jobs import commands
from tests.hosts.jobs import FAMILY
from tests.support import needs, processes
from tests.support.sshd import PASSPHRASE


def greet(bench, name="gpu1", task=None):
    return bench.host(name).run(["sh", "-c", 'echo "$HOME"'], task=task).stdout.decode().strip()


def answering(*answers):
    def prompter(prompt, task):
        prompter.asked.append(prompt)
        return answers[len(prompter.asked) - 1]

    prompter.asked = []
    return prompter


def start_family(bench, server, name="gpu1"):
    job = bench.host(name).start(commands.run(["sh", "-c", FAMILY + "wait"]))
    processes.eventually(lambda: "sleep 703 " in processes.marked(server.mark).values())
    return job


@pytest.mark.parametrize(
    ("profile", "shell", "name"),
    [
        ("printf 'Welcome\\0\\377 no line end'; echo noise >&2", "bash", "gpu1"),
        ("head -c 300000 /dev/urandom", "tcsh", "gpu1"),
        ("", "sh", "jumped"),
    ],
)
def test_banners_odd_shells_and_jumps_work_and_nothing_is_left(server, profile, shell, name):
    server.login(profile, shell=needs.tool(shell))
    before = sorted(server.home.rglob("*"))
    with Bench(server.config()) as bench:
        assert greet(bench, name) == str(server.home)
    server.wait_until_idle()
    assert sorted(server.home.rglob("*")) == before


@settings(max_examples=15)
@given(st.text("a '\"!\\$`(){}*;#~芝", min_size=1))
def test_quoting_means_the_same_to_every_shell(text):
    for shell in ("sh", "tcsh"):
        command = f"/usr/bin/printf %s {route.quote_for_any_shell(text)}"
        assert subprocess.check_output([needs.tool(shell), "-fc", command]).decode() == text


def test_a_shared_master_is_used_and_outlives_a_ktui_that_started_it(server):
    with Bench(server.config()) as second:
        with Bench(server.config()) as first:
            client = first.host("shared").run(["printenv", "SSH_CLIENT"]).stdout
            assert second.host("shared").run(["printenv", "SSH_CLIENT"]).stdout == client
        assert second.host("shared").run(["printenv", "SSH_CLIENT"]).stdout == client


def test_a_hosts_own_settings_apply(sshd):
    env = {"PATH": "~/bin:$PATH", "ODD": "it's $(not) run"}
    with Bench(sshd.config(hosts={"big": HostSettings(ssh="gpu1", device="2", env=env)})) as bench:
        path, odd = bench.host("big").run(["printenv", "PATH", "ODD"]).stdout.decode().splitlines()
        assert path.startswith(f"{sshd.home}/bin:/") and odd == env["ODD"]
        assert (bench.host("big").device, bench.host("local").device) == ("2", None)
        assert bench.log.entries()[0].command.endswith("-- gpu1 python3")


def test_a_passphrase_is_asked_once_for_all_callers_and_again_if_wrong(sshd):
    prompter = answering("wrong", PASSPHRASE)
    with Bench(sshd.config(), prompter) as bench, ThreadPoolExecutor() as pool:
        assert set(pool.map(lambda _: greet(bench, "locked"), range(4))) == {str(sshd.home)}
    assert [(prompt.kind, "passphrase" in prompt.text) for prompt in prompter.asked] == [("secret", True)] * 2


def test_a_login_outlasts_the_caller_that_began_it(sshd):
    def prompter(prompt, task):
        asked.append(prompt)
        processes.eventually(lambda: reports)
        first.cancel()
        processes.eventually(begun.done)
        return PASSPHRASE

    asked, reports, first = [], [], Task()
    with Bench(sshd.config(), prompter) as bench, ThreadPoolExecutor() as pool:
        begun = pool.submit(greet, bench, "locked", first)
        processes.eventually(lambda: asked)
        assert greet(bench, "locked", Task(lambda *report: reports.append(report))) == str(sshd.home)
    assert (type(begun.exception()), len(asked), reports) == (
        CancelledError,
        1,
        [("Connecting to locked", None)],
    )


def test_a_second_factor_comes_with_its_instructions(sshd, tmp_path):
    """A stand-in for PAM, which an sshd cannot use without changing the machine."""
    (wrapper := tmp_path / "ssh").write_text(
        f'echo "1. Push" >&2; test "$("$SSH_ASKPASS" "Option or code:")" = 123456 && exec {sshd.command} "$@"'
    )
    prompter = answering("123456")
    with Bench(Config(ssh=f"sh {wrapper}"), prompter) as bench:
        assert greet(bench) == str(sshd.home)
    assert prompter.asked[0].text == "1. Push\nOption or code:"


def test_a_declined_password_sends_nothing_and_is_not_asked_again_by_a_poll(sshd):
    prompter = answering(None, None)
    with Bench(sshd.config(), prompter) as bench:
        bench.attendant.on_status = lambda *_: None
        for attempt in (lambda: greet(bench, "password"),) * 2 + (bench.host("password").connect,):
            with pytest.raises(UnavailableError, match="cancelled"):
                attempt()
    assert ["password:" in prompt.text for prompt in prompter.asked] == [True, True]
    assert "Failed password" not in (sshd.folder / "sshd.log").read_text()


@pytest.mark.parametrize(
    ("prompter", "message"), [(None, "confirm its host key"), (answering(None), "was not accepted")]
)
def test_a_new_host_key_is_never_accepted_silently(server, prompter, message):
    with Bench(server.config(), prompter) as bench, pytest.raises(UnavailableError, match=message):
        greet(bench, "unknown")
    assert not (server.folder / "new_known_hosts").exists()


def test_an_accepted_host_key_is_stored_and_a_changed_one_is_refused(server):
    prompter, known = answering("y"), server.folder / "new_known_hosts"
    with Bench(server.config(), prompter) as bench:
        bench.host("unknown").connect()
    assert prompter.asked[0].kind == "confirm" and "SHA256:" in prompter.asked[0].text
    assert "ssh-ed25519" in known.read_text()
    known.write_text("test-server " + (server.folder / "stranger.pub").read_text())
    with Bench(server.config(), prompter) as bench, pytest.raises(UnavailableError, match="has changed"):
        greet(bench, "unknown")


@pytest.mark.parametrize(
    ("name", "profile", "message"),
    [
        ("refused", "", "refused refused the login"),
        ("closed", "", "closed refused the connection"),
        ("locked", "", "no terminal.\n  Enter passphrase"),
        ("gpu1", "read answer", "Only part of ktui's input"),
        ("gpu1", "exec </dev/null", "did not reach Python.*\n.*must not read stdin"),
        ("gpu1", "echo This account is not available.; exit 1", "This account is not available"),
    ],
)
def test_a_failure_names_its_cause(server, name, profile, message):
    server.login(profile)
    with Bench(server.config()) as bench, pytest.raises(UnavailableError, match=message):
        greet(bench, name)


@pytest.fixture
def bare_path(server, tmp_path, monkeypatch):
    """A login that finds `sh`, and no Python but what the test puts in this folder."""
    monkeypatch.setattr(route, "_PYTHONS", "python")
    (tmp_path / "sh").symlink_to("/bin/sh")
    server.login(f"PATH={tmp_path}")
    return tmp_path


def test_a_host_without_python_says_so(server, bare_path):
    with Bench(server.config()) as bench, pytest.raises(UnavailableError, match="gpu2 has no Python"):
        greet(bench, "gpu2")


def test_an_old_python_is_named_or_passed_over(server, bare_path):
    pretend = "import sys;sys.version_info=(3,8);exec(sys.argv[1])"
    (bare_path / "python3").write_text(f"#!/bin/sh\nexec {sys.executable} -c '{pretend}' \"$2\"\n")
    (bare_path / "python3").chmod(0o755)
    with Bench(server.config()) as bench:
        with pytest.raises(UnavailableError, match=r"too old: .* is Python 3\.8"):
            greet(bench, "gpu2")
        assert greet(bench, "gpu1") == str(server.home)


@pytest.mark.parametrize("name", ["-oProxyCommand=x", "a b", "$(x)", "a\nb"])
def test_a_name_that_ssh_could_misread_is_refused(remote, name):
    with pytest.raises(InputError, match="host name"):
        remote.host(name)
    assert not remote.log.entries()


def test_the_ssh_command_is_read_as_a_shell_would(sshd, monkeypatch):
    monkeypatch.setenv("FOLDER", str(sshd.folder))
    with Bench(Config(ssh="LC_ALL=C ssh -F \"$FOLDER\"/'ssh_config'")) as bench:
        assert greet(bench) == str(sshd.home)
    with Bench(Config(ssh="no-such-ssh")) as bench, pytest.raises(UnavailableError, match="no-such-ssh"):
        greet(bench)


@contextlib.contextmanager
def mute_server(mark):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"env {processes.MARK}={mark} ssh -F none -p {listener.getsockname()[1]}"


def test_a_login_that_hangs_can_time_out_or_be_cancelled():
    with mute_server(mark := processes.new_mark()) as command:
        config = Config(ssh=command, remote=RemoteSettings(connect_seconds=0.3))
        with Bench(config) as bench, pytest.raises(UnavailableError, match=r"within 0\.3 s"):
            greet(bench, "127.0.0.1")
        task = Task()
        threading.Thread(
            target=lambda: processes.eventually(lambda: processes.marked(mark)) and task.cancel()
        ).start()
        with Bench(Config(ssh=command)) as bench, pytest.raises(CancelledError):
            greet(bench, "127.0.0.1", task)
        assert not processes.marked(mark)


def test_a_ktui_killed_while_it_connects_leaves_no_ssh():
    with mute_server(mark := processes.new_mark()) as command:
        bench = f"Bench(Config(ssh={command!r}))"
        program = f"from ktui.workbench.bench import Bench, Config; {bench}.host('127.0.0.1').connect()"
        with subprocess.Popen([sys.executable, "-c", program]) as ktui:
            processes.eventually(lambda: processes.marked(mark))
            processes.eventually(lambda: len(worker_processes.children(ktui.pid)) == 2)
            ktui.kill()
        processes.wait_until_none(mark)


def test_a_cut_link_fails_the_job_leaves_no_process_and_comes_back(server):
    states = []
    with Bench(server.config()) as bench:
        bench.attendant.on_status = lambda _, status: states.append(status.state)
        job, scratch = start_family(bench, server), bench.host("gpu1").scratch()
        server.wire.down = True
        server.wire.cut()
        with pytest.raises(LinkLostError, match="The link to gpu1 dropped"):
            list(job.events())
        assert states[-1] == "reconnecting"
        server.wait_until_idle()
        assert not os.path.exists(scratch)
        server.wire.down = False
        processes.eventually(lambda: states[-1] == "connected")
        assert greet(bench) == str(server.home)


def test_a_silent_link_shows_and_then_both_ends_give_up(server):
    states = []
    host = HostSettings(reconnect=False)
    with Bench(server.config(hosts={"gpu1": host}, remote=RemoteSettings(silence_seconds=4))) as bench:
        bench.attendant.on_status = lambda _, status: states.append(status.state)
        job = start_family(bench, server)
        server.wire.flowing.clear()
        with pytest.raises(LinkLostError, match="nothing came for 4 s"):
            list(job.events())
        assert states[-2:] == ["silent", "failed"]
        server.wait_until_idle()


def test_hosts_are_listed_from_the_config_and_from_ssh(tmp_path):
    (tmp_path / "more").write_bytes(
        f'\ufeffHOST=b "c"\r\n  Hostname %h.lab\r\nInclude {tmp_path}/*\r\n'.encode()
    )
    (tmp_path / "main").write_text(
        "Host a *.x !y -z  # note\n User me\n HostName 10.0.0.1\n"
        f"Match all\n User other\nInclude {tmp_path}/mo*"
    )
    hosts = {"box": HostSettings(ssh="a", launcher=("docker", "exec", "box"))}
    with Bench(Config(ssh=f"ssh -F {tmp_path}/main", hosts=hosts)) as bench:
        assert [(host.name, host.route) for host in list_hosts(bench)] == [
            ("local", "this machine"),
            ("box", "me@10.0.0.1 → docker exec box"),
            ("a", "me@10.0.0.1"),
            ("b", "b.lab"),
            ("c", "c.lab"),
        ]


@given(
    st.lists(st.sampled_from(["Host ", "Include ", "User ", "HostName", "\n", '"', "=", "a", "?", "\0", "#"]))
)
def test_any_ssh_config_lists_only_usable_names(tmp_path, pieces):
    (tmp_path / "config").write_text("".join(pieces).replace("Include ", f"Include {tmp_path}/"))
    assert all(
        name and not set(name) & set('? "\0') for name in ssh_config.named_hosts(str(tmp_path / "config"))
    )
