"""Runs nvdisasm, which reads only files."""

import tempfile

from ktui.worker.core.calls import job
from ktui.worker.core.context import JobContext, JobError
from ktui.worker.jobs.commands import run_logged


@job
def disassemble(context: JobContext, argv: list[str], cubin: bytes) -> bytes:
    with tempfile.NamedTemporaryFile(prefix="ktui-", suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        done = run_logged(context, [*argv, file.name])
    if done.returncode:
        reason = " ".join(done.stderr.decode(errors="replace").split())[:300]
        raise JobError("input", f"nvdisasm cannot read this cubin: {reason or f'status {done.returncode}'}")
    return done.stdout
