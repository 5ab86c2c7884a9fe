import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktui.model.diagnosis import SanitizerReport
from ktui.model.errors import UnavailableError
from ktui.model.kernel import Kernel
from ktui.model.passes import Link, Snapshot
from ktui.ui.panes.correctness.why import sanitizer_lines
from ktui.vendors.features.sanitizer import Sanitizer
from ktui.vendors.registry import find_vendor
from ktui.workbench.correctness.sanitizer import fold_complaints

SANITIZER = find_vendor("nvidia").feature(Sanitizer)
KERNEL = Kernel(0, "reverse", "sm_90a", "k.py", source=Snapshot("", (Link(19, 2), Link(21, 3))))

# Recorded on an H200.
MEMCHECK = """\
========= COMPUTE-SANITIZER
========= Invalid __global__ write of size 4 bytes
=========     at main_kernel+0x130 in kernel.cu:22
=========     by thread (96,0,0) in block (4095,0,0)
=========     Access to 0x7fa257a00180 is out of bounds
========= 
========= Invalid __global__ write of size 4 bytes
=========     at main_kernel+0x130 in kernel.cu:22
=========     by thread (97,0,0) in block (4095,0,0)
=========     Access to 0x7fa257a00184 is out of bounds
========= 
========= ERROR SUMMARY: 2 errors
"""  # noqa: W291

# Written in the tool's format.
RACECHECK = """\
========= COMPUTE-SANITIZER
========= Error: Race reported between Write access at main_kernel+0x90 in kernel.cu:20
=========     and Read access at main_kernel+0xd0 in kernel.cu:22 [1024 hazards]
========= Warning: Race reported between Read access at void tl::load<4>(void *)+0x10 in copy.h:7
=========     and Write access at main_kernel+0x90 in /tmp/kernel.cu:20 [8 hazards]
========= RACECHECK SUMMARY: 2 hazards displayed (1 error, 1 warning)
"""


def fold(log):
    return fold_complaints("check", SANITIZER.read(log), KERNEL)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_bad_accesses_fold_onto_their_line(ending):
    (finding,) = fold(MEMCHECK.replace("\n", ending))
    assert (finding.title, finding.count, finding.line) == ("Invalid __global__ write of size 4 bytes", 2, 3)


def test_a_race_names_both_lines():
    findings = fold(RACECHECK)
    assert [(f.severity, f.count, f.line, f.other_line) for f in findings] == [
        ("error", 1024, 2, 3),
        ("warning", 8, 2, None),
    ]
    shown = sanitizer_lines(SanitizerReport(("racecheck",), tuple(findings)), "\ntile[i] = x\ny = tile[0]\n")
    assert [(line[-1][0], number) for line, number in shown[3:5]] == [("tile[i] = x", 2), ("y = tile[0]", 3)]


def test_a_run_that_checked_nothing_is_not_clean():
    assert fold("========= COMPUTE-SANITIZER\n========= ERROR SUMMARY: 0 errors\n") == []
    with pytest.raises(UnavailableError, match="checked nothing"):
        fold("========= Error: Target application terminated before first instrumented API call")


@given(
    st.lists(
        st.sampled_from((MEMCHECK + RACECHECK).splitlines()) | st.text(max_size=20).map("========= ".__add__)
    )
)
def test_any_log_is_read(lines):
    assert all(finding.count > 0 for finding in fold("\n".join(lines)))
