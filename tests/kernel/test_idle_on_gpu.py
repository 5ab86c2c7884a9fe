import subprocess
import time

import pytest

from ktui.config import Config
from ktui.config.schema import RunSettings
from ktui.workbench.bench import Bench
from ktui.workbench.kernel.building import build_script
from tests.support.scripts import write_script

pytestmark = [pytest.mark.gpu, pytest.mark.whole_gpu]

CONTEXT_MEGABYTES = 200


def used_megabytes():
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(query).split()))


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_a_context_is_kept_ready_after_a_run_and_freed_when_idle(bench, tmp_path):
    # After an earlier test, the shared bench's spare runner takes a context and holds it for minutes.
    bench.close()
    with Bench(Config(run=RunSettings(idle_seconds=8))) as own:
        script = write_script(tmp_path, "scale(256)(x)")
        # A process of an earlier test frees its context a moment after it is killed.
        wait_until(lambda: used_megabytes() < CONTEXT_MEGABYTES)
        before = used_megabytes()
        assert build_script(own, script, run=True).kernels[0].timing
        time.sleep(4)
        assert used_megabytes() > before + CONTEXT_MEGABYTES
        wait_until(lambda: used_megabytes() < before + CONTEXT_MEGABYTES)
        assert build_script(own, script, run=True).kernels[0].timing
