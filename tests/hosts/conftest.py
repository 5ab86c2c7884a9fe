import pytest

from ktui.config import config_path
from tests.support.slurm import slurm
from tests.support.sshd import remote, sshd

__all__ = ["remote", "slurm", "sshd"]


@pytest.fixture
def server(sshd):
    """For a test that changes the server's login or its wire."""
    yield sshd
    sshd.reset()


@pytest.fixture
def write_config():
    def write(content):
        path = config_path()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
