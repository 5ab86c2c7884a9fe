"""A real sshd on loopback with throwaway keys, reached through a wire that a test can cut or freeze.

Import the `sshd` fixture, and `remote` for a `Bench` on which the host `gpu1` is that server.
"""

import contextlib
import getpass
import os
import select
import shlex
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from ktui.config import Config, HostSettings
from ktui.workbench.bench import Bench
from tests.support import needs, processes

PASSPHRASE = "open 芝麻 $(x)"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Wire:
    """A TCP relay. Frozen, it passes nothing and closes nothing, like a dead network."""

    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.down = False
        self.bytes_from_server = 0
        self.flowing = threading.Event()
        self.flowing.set()
        self._sockets = []
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        for end in list(self._sockets):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.flowing.set()
        self.cut()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(self._listener.accept()[0],), daemon=True).start()

    def _relay(self, client):
        with contextlib.suppress(OSError), client, socket.create_connection(self._target) as server:
            self._sockets += [client, server]
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not self.down:
                for source in select.select([client, server], [], [])[0]:
                    self.flowing.wait()
                    if not (data := source.recv(2**16)):
                        return
                    self.bytes_from_server += len(data) * (source is server)
                    (server if source is client else client).sendall(data)


class Sshd:
    """Its logins get `home` as their home, and run `shell -c COMMAND` after the lines of `profile`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.home = self.folder / "home"
        self.home.mkdir()
        self.mark = processes.new_mark()
        for name in ("host_key", "key", "stranger"):
            self._make_key(name)
        self._make_key("locked_key", PASSPHRASE)
        self._write("authorized_keys", *(self._read(f"{key}.pub") for key in ("key", "locked_key")))
        self._write("known_hosts", f"test-server {self._read('host_key.pub')}")
        self.port = free_port()
        self.login()
        self._start()
        self.wire = Wire(self.port)
        self._write_client_config()

    @property
    def command(self):
        """For `KTUI_SSH`."""
        return f"ssh -F {self.folder / 'ssh_config'}"

    def login(self, *profile, shell="sh"):
        self._write("login", 'cd "$HOME"', *profile, f'exec {shell} -c "$SSH_ORIGINAL_COMMAND"')

    def config(self, **fields):
        hosts = {"gpu1": HostSettings(python=sys.executable), **fields.pop("hosts", {})}
        return Config(ssh=self.command, hosts=hosts, **fields)

    def wait_until_idle(self):
        """Until no process of any login is left."""
        processes.wait_until_none(self.mark)

    def reset(self):
        self.login()
        self.wire.down = False
        self.wire.flowing.set()
        (self.folder / "new_known_hosts").unlink(missing_ok=True)

    def stop(self):
        self.wire.close()
        self._process.terminate()
        self._process.wait()

    def _start(self):
        env = {"HOME": self.home, "SHELL": "/bin/sh", processes.MARK: self.mark}
        env |= {"TILELANG_CACHE_DIR": self.folder / "tilelang"}
        self._write(
            "sshd_config",
            f"ListenAddress 127.0.0.1:{self.port}",
            f"HostKey {self.folder / 'host_key'}",
            f"AuthorizedKeysFile {self.folder / 'authorized_keys'}",
            f"ForceCommand exec sh {self.folder / 'login'}",
            f"SetEnv {' '.join(f'{name}={value}' for name, value in env.items())}",
            f"PermitOpen 127.0.0.1:{self.port}",
            "PidFile none\nStrictModes no\nUsePAM no\nPermitRootLogin yes\nPermitUserRC no\nMaxStartups 100",
        )
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        log = self.folder / "sshd.log"
        argv = [needs.tool("sshd"), "-D", "-f", self.folder / "sshd_config", "-E", log]
        self._process = subprocess.Popen(argv, stdin=subprocess.DEVNULL)
        processes.eventually(lambda: log.exists() and "listening" in log.read_text(), log.read_text, 20)

    def _write_client_config(self):
        blocks = {
            "gpu1 gpu2": [],
            "direct": [f"Port {self.port}"],
            "jumped": [f"Port {self.port}", "ProxyJump gpu1"],
            "shared": ["ControlMaster auto", f"ControlPath {self.folder}/master"],
            "locked": [f"IdentityFile {self.folder}/locked_key"],
            "refused": [f"IdentityFile {self.folder}/stranger"],
            "password": ["PreferredAuthentications password"],
            "unknown": [f"UserKnownHostsFile {self.folder}/new_known_hosts"],
            "closed": [f"Port {free_port()}"],
            "* !locked !refused": [f"IdentityFile {self.folder}/key"],
            "*": [
                f"HostName 127.0.0.1\nPort {self.wire.port}\nUser {getpass.getuser()}",
                f"HostKeyAlias test-server\nUserKnownHostsFile {self.folder}/known_hosts",
                "GlobalKnownHostsFile none\nIdentitiesOnly yes\nIdentityAgent none",
                "PreferredAuthentications publickey\nKexAlgorithms curve25519-sha256",
            ],
        }
        self._write(
            "ssh_config", *(line for host, lines in blocks.items() for line in (f"Host {host}", *lines))
        )

    def _make_key(self, name, passphrase=""):
        options = [*shlex.split("-q -t ed25519 -a 1 -C test -N"), passphrase, "-f", self.folder / name]
        subprocess.run([needs.tool("ssh-keygen"), *options], check=True)

    def _read(self, name):
        return (self.folder / name).read_text().strip()

    def _write(self, name, *lines):
        (self.folder / name).write_text("\n".join(lines) + "\n")


@contextlib.contextmanager
def running_sshd():
    with tempfile.TemporaryDirectory(prefix="sshd-") as folder:
        server = Sshd(folder)
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def sshd():
    with running_sshd() as server:
        yield server


@pytest.fixture
def remote(sshd):
    with Bench(sshd.config()) as bench:
        yield bench
