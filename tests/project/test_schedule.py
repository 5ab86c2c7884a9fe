"""The kernel in view is lowered first, and the rest beside the script, which must not be able to tell."""

import os
import uuid
from dataclasses import replace

import pytest

from ktui.workbench.kernel.building import build_script
from tests.project.support import subject, write_project
from tests.project.test_reuse import HEAD, facts
from tests.support.scripts import write_script

# It shows which process lowers a kernel, and leaves TileLang as it is.
SPY = """
import signal, sys
kernel_class = sys.modules["ktui.languages.tilelang.onhost.kernel"].TileLangKernel
lower, script = kernel_class.lower, os.getpid()

def spy(kernel, compilation):
    print(kernel.index, "here" if os.getpid() == script else "aside")
    if kernel.recipe.arguments["factor"] == 13:
        compilation.pass_started("Fatal", None)
        os.kill(os.getpid(), signal.SIGKILL)
    lower(kernel, compilation)

kernel_class.lower = spy
"""


@pytest.fixture
def compile(bench, tmp_path):
    name = f"only_{uuid.uuid4().hex}"

    def compile(body, head=HEAD, **options):
        script = write_script(tmp_path, f"NAME = {name!r}\n{SPY}\n{body}", head, target="sm_80", device="cpu")
        return build_script(bench, script, binaries=False, **options)

    return compile


def test_the_kernel_in_view_is_lowered_first_and_the_rest_come_out_as_in_turn(compile):
    assert len(os.sched_getaffinity(0)) > 1
    body = "make(NAME, 2); make(NAME, 3); assert 'main_kernel' in make(NAME, 4).get_kernel_source()"
    build = compile(body, first_kernel=1)
    first, *others = build.output.splitlines()
    assert (build.error, first, sorted(others)) == (None, "1 here", ["0 aside", "2 aside"])
    in_turn = compile(body, lowers_in_turn=True, renews=True)
    assert in_turn.output.splitlines() == ["0 here", "1 here", "2 here"]
    assert list(map(facts, build.kernels)) == list(map(facts, in_turn.kernels))
    assert all(kernel.warnings and not kernel.reused for kernel in build.kernels)


def test_a_pass_that_kills_its_process_is_named_and_costs_only_its_kernel(compile):
    killed, other = compile("make(NAME, 13); make(NAME, 2)", first_kernel=1).kernels
    assert (killed.error.pass_name, other.error) == ("Fatal", None)
    assert "SIGKILL" in killed.error.message and other.source


def test_a_kernel_that_was_put_off_is_lowered_by_the_compiler_as_it_was_then(compile):
    body = "make(NAME, 2); tilelang.register_cuda_postproc(lambda code, _: code + '// mine'); make(NAME, 3)"
    build = compile(body, first_kernel=1)
    assert ["// mine" in kernel.source.text for kernel in build.kernels] == [False, True]


def test_a_test_gets_the_error_of_a_kernel_that_is_not_in_view(bench, tmp_path):
    factor = 1 + uuid.uuid4().int % 10**9 / 10**9
    test = f"""
        def test_refused():
            mylib.kernels.scale(64, {factor})
            with pytest.raises(Exception, match="(?i)loop|parallel|pipelin"):
                mylib.kernels.unlowerable(24)
        """
    script = subject(bench, write_project(tmp_path, test_refusal=test), "tests/test_refusal.py")
    build = build_script(bench, replace(script, target="sm_80"), binaries=False)
    assert [case.reason for case in build.cases] == ["It ran to its end on stubbed values."]
    assert [(kernel.name, kernel.reused) for kernel in build.kernels] == [("scale", False)]


def test_the_simulator_finds_a_reused_kernels_race_on_its_new_lines_with_no_lowering(compile):
    body = "make(NAME, 2)(torch.rand(256).double().cuda(), torch.ones(256).double().cuda())"
    (first,) = compile(body, run=True).kernels
    build = compile(body, "\n\n" + HEAD, run=True)
    (again,) = build.kernels
    assert (build.output, again.reused, again.search.gaps) == ("", True, first.search.gaps)
    assert [fault.lines for fault in again.faults] == [
        tuple(line + 2 for line in fault.lines) for fault in first.faults
    ]
    assert "race" in [fault.id for fault in again.faults]
