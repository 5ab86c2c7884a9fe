import subprocess
import sys

IMPORTS = (
    "import sys, ktui.cli.commands.open, ktui.hosts.host, ktui.ui.panes.binary.pane; print(*sys.modules)"
)


def test_the_first_disassembly_waits_for_no_other_panes_records():
    loaded = subprocess.check_output([sys.executable, "-c", IMPORTS], text=True).split()
    assert not {"ktui.model.kernel", "ktui.model.request", "ktui.model.assembly", "chardet"}.intersection(
        loaded
    )
