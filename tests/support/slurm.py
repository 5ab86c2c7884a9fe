"""A real one-node Slurm cluster on loopback.

Import the `slurm` fixture. `Bench(Config(hosts={"cluster": slurm.host()}))` then has a host behind `srun`.
"""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from ktui.config import HostSettings
from tests.support import needs, processes
from tests.support.sshd import free_port


class Slurm:
    """It has two CPUs to give, whatever the machine has, so a third job waits in the queue."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.mark = processes.new_mark()
        self.env = {"SLURM_CONF": str(self.folder / "slurm.conf")}
        self._daemons = []

    def launcher(self, *options):
        variables = {**self.env, processes.MARK: self.mark}
        return ("env", *(f"{name}={value}" for name, value in variables.items()), "srun", *options)

    def host(self, *options):
        return HostSettings(launcher=self.launcher(*options), python=sys.executable)

    def run(self, *argv):
        return subprocess.run(
            argv, env=os.environ | self.env, capture_output=True, text=True, check=False
        ).stdout

    def jobs(self):
        """The state of each job that is queued or running."""
        return self.run("squeue", "--noheader", "--format=%T").split()

    def start(self):
        self.folder.chmod(0o755)
        key = self.folder / "munge.key"
        key.write_bytes(os.urandom(128))
        key.chmod(0o600)
        self._write_config()
        files = [f"--{name}-file={self.folder}/munge.{name}" for name in ("key", "pid", "seed", "log")]
        self._launch("munged", "-F", "-f", f"--socket={self.folder}/munge.socket", *files)
        processes.eventually((self.folder / "munge.socket").exists, self._logs)
        self._launch("slurmctld", "-D")
        self._launch("slurmd", "-D", "-N", "node")
        processes.eventually(lambda: self.run("sinfo", "--noheader", "--format=%T") == "idle\n", self._logs)

    def stop(self):
        if len(self._daemons) == 3 and self.jobs():
            self.run("scancel", "--partition=main")
            processes.eventually(lambda: not self.jobs(), self._logs)
        for daemon in reversed(self._daemons):
            daemon.kill()
            daemon.wait()

    def _launch(self, name, *arguments):
        with (self.folder / f"{name}.out").open("w") as log:
            argv = [needs.tool(name), *arguments]
            self._daemons.append(subprocess.Popen(argv, env=os.environ | self.env, stdout=log, stderr=log))

    def _logs(self):
        return "\n".join(path.read_text()[-2000:] for path in self.folder.glob("*.out"))

    def _write_config(self):
        for name in ("state", "spool"):
            (self.folder / name).mkdir()
        (self.folder / "slurm.conf").write_text(f"""
ClusterName=test
SlurmctldHost={socket.gethostname().partition(".")[0]}(127.0.0.1)
SlurmctldPort={free_port()}
SlurmdPort={free_port()}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket={self.folder}/munge.socket
SlurmUser=root
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
StateSaveLocation={self.folder}/state
SlurmdSpoolDir={self.folder}/spool
SlurmctldPidFile={self.folder}/slurmctld.pid
SlurmdPidFile={self.folder}/slurmd.pid
NodeName=node NodeHostname={socket.gethostname().partition(".")[0]} NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=node Default=YES State=UP
""")


@contextlib.contextmanager
def running_slurm():
    needs.tool("srun")
    if os.geteuid() != 0:
        needs.missing("slurmd runs only as root")
    with tempfile.TemporaryDirectory(prefix="slurm-") as folder:
        cluster = Slurm(folder)
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()


@pytest.fixture(scope="session")
def slurm():
    with running_slurm() as cluster:
        yield cluster
