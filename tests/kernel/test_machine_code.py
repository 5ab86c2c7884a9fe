"""The links from AMD's machine code to Python lines."""

from ktui.model.kernel import Binary, Kernel
from ktui.model.passes import Link, Snapshot
from ktui.model.task import Task
from ktui.workbench.kernel.machine_code import machine_code
from tests.binary.objects import llvm, run

SOURCE = """\
extern "C" __attribute__((amdgpu_kernel)) void scale(__attribute__((address_space(1))) float* data) {
  float value = data[__builtin_amdgcn_workitem_id_x()];
  data[__builtin_amdgcn_workitem_id_x()] = value * 3;
}
"""


def test_the_file_that_hipcc_is_given_links_to_the_script(bench, tmp_path):
    """It is built under the name and with the line tables that TileLang asks of hipcc."""
    (tmp_path / "my_kernel.cc").write_text(SOURCE)
    machine = ["-target", "amdgcn-amd-amdhsa", "-mcpu=gfx942", "-nogpulib"]
    run(llvm("clang"), *machine, "-O2", "-gline-tables-only", "-c", "my_kernel.cc", cwd=tmp_path)
    run(llvm("ld.lld"), "-shared", "my_kernel.o", "-o", "my_kernel.hsaco", cwd=tmp_path)
    binary = Binary((tmp_path / "my_kernel.hsaco").read_bytes(), ".hsaco", "hipcc")
    source = Snapshot(SOURCE, (Link(1, 20), Link(2, 21)))
    code = machine_code(bench, "local", Kernel(0, "scale", "gfx942", source=source, binary=binary), Task())
    rows = code.text.split("\n")
    lines = {rows[link.row].split()[0].partition("_dword")[0]: link.line for link in code.links}
    assert (lines["global_load"], lines["global_store"]) == (20, 21)
