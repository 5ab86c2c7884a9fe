"""Code objects of our own, built with LLVM."""

import functools
import subprocess
import tempfile
from pathlib import Path

from ktui.model.location import Location
from ktui.model.task import Task
from ktui.workbench.binary import disassemble, open_bytes
from tests.support import needs

SAXPY = needs.SAMPLES / "saxpy.co"
SAXPY_SOURCE = needs.SAMPLES / "saxpy.s"

# Constant data, a pointer to it, variables here and elsewhere, a call, LDS, scratch, 16-bit maths and a loop.
KERNELS = """\
#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"), amdgpu_flat_work_group_size(1, 128)))
#define GLOBAL __attribute__((address_space(1)))
static const float table[8] = {1, 2, 3, 5, 8, 13, 21, 34};
__attribute__((visibility("protected"))) const float *volatile chosen = table + 2;
__attribute__((visibility("protected"))) int calls; __attribute__((visibility("default"))) extern int bias;
__attribute__((address_space(3), loader_uninitialized)) static float tile[512];
__attribute__((noinline)) static float lookup(int i) { calls++; return table[i & 7] + *chosen + bias; }
namespace demo {
KERNEL void gather(GLOBAL float *out, int n) {
  unsigned id = __builtin_amdgcn_workitem_id_x();
  for (int i = id; i < n; i += 128) tile[i & 511] = lookup(i);
  __builtin_amdgcn_s_barrier();
  out[id] = tile[n & 511];
}
}
extern "C" KERNEL void halve(GLOBAL _Float16 *values) {
  values[__builtin_amdgcn_workitem_id_x()] *= (_Float16)0.5;
}
"""


def llvm(name):
    return Path(needs.tool("llvm-objdump-22", "llvm-objdump")).resolve().with_name(name)


def run(*argv, cwd=None):
    done = subprocess.run([str(part) for part in argv], capture_output=True, text=True, cwd=cwd, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@functools.cache
def compiled(target, *flags, source=KERNELS):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "demo.cpp").write_text(source)
        machine = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={target}", "-nogpulib"]
        run(llvm("clang"), *machine, "-O2", *flags, "-c", "demo.cpp", cwd=folder)
        run(llvm("ld.lld"), "-shared", "demo.o", "-o", "demo.co", cwd=folder)
        return Path(folder, "demo.co").read_bytes()


def saved(folder, data, name="demo.co"):
    (folder / name).write_bytes(data)
    return folder / name


def bundled(folder, objects, *flags):
    """`objects` are by target id."""
    inputs = [
        saved(folder, b"", "host.o"),
        *(saved(folder, data, f"{n}.co") for n, data in enumerate(objects.values())),
    ]
    targets = ["host-x86_64-unknown-linux-gnu", *(f"hipv4-amdgcn-amd-amdhsa--{target}" for target in objects)]
    arguments = [
        f"-targets={','.join(targets)}",
        *(f"-input={path}" for path in inputs),
        "-bundle-align=4096",
    ]
    run(llvm("clang-offload-bundler"), "-type=o", *arguments, *flags, f"-output={folder / 'out.bundle'}")
    return (folder / "out.bundle").read_bytes()


def library(folder, fatbin):
    saved(folder, fatbin, "fatbin")
    (folder / "lib.s").write_text(
        ".globl entry\n.type entry, @function\nentry: ret\n"
        '.section .hip_fatbin,"a"\n.p2align 12\n.incbin "fatbin"\n'
    )
    run(llvm("clang"), "-target", "x86_64-linux-gnu", "-c", "lib.s", cwd=folder)
    run(llvm("ld.lld"), "-shared", "lib.o", "-o", "lib.so", cwd=folder)
    return folder / "lib.so"


def kernel_source(target, body):
    """One kernel, `k`, with no metadata."""
    accumulators = ".amdhsa_accum_offset 4" if target in ("gfx90a", "gfx942", "gfx950") else ""
    return f""".amdgcn_target "amdgcn-amd-amdhsa--{target}"
.globl k
.p2align 8
.type k, @function
k:
{body}
s_endpgm
.rodata
.p2align 6
.amdhsa_kernel k
.amdhsa_next_free_vgpr 256
.amdhsa_next_free_sgpr 32
{accumulators}
.end_amdhsa_kernel
"""


def assembled(bench, source):
    from ktui.vendors.amd.llvm.assembler import assemble

    built = assemble(bench.host(), source)
    assert built.data, built.output
    return built.data


def subject_of(data, index=0):
    return open_bytes(Location("test.co"), data).load(index, Task())


def listings_of(bench, data):
    subject = subject_of(data)
    return list(disassemble(bench, subject, subject.code.functions))


def texts_of(bench, data):
    return [found.text for listing in listings_of(bench, data) for found in listing.instructions]


def patched(data, offset, replacement):
    return data[:offset] + replacement + data[offset + len(replacement) :]
