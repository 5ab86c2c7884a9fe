"""Code objects of our own, built with LLVM."""

import functools
import struct
import subprocess
import tempfile
from pathlib import Path

import lz4.block
import zstandard

from ktui.model.location import Location
from ktui.model.task import Task
from ktui.vendors.amd.binary.bundles import PLAIN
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
def compiled(target, *flags, source=KERNELS, link=True):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "demo.cpp").write_text(source)
        machine = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={target}", "-nogpulib"]
        run(llvm("clang"), *machine, "-O2", *flags, "-c", "demo.cpp", cwd=folder)
        if not link:
            return Path(folder, "demo.o").read_bytes()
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


def library(folder, fatbin, section=".hip_fatbin"):
    saved(folder, fatbin, "fatbin")
    (folder / "lib.s").write_text(
        ".globl entry\n.type entry, @function\nentry: ret\n"
        f'.section {section},"a"\n.p2align 12\n.incbin "fatbin"\n'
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


def in_a_bundle(data):
    name = b"hipv4-amdgcn-amd-amdhsa--gfx942"
    return (PLAIN + struct.pack("<4Q", 1, 128, len(data), len(name)) + name).ljust(128, b"\0") + data


def compressed_bundle(raw, stated=None):
    packed = zstandard.compress(raw)
    return b"CCOB" + struct.pack("<HHQQQ", 3, 1, 32 + len(packed), stated or len(raw), 0) + packed


def with_section(data, name, content):
    """The content goes at the end of the file."""
    return (
        patched(data, section_header(data, name) + 24, struct.pack("<2Q", len(data), len(content))) + content
    )


@functools.cache
def section_header(data, name):
    elf = subject_of(data).code.elf
    return elf.header["shoff"] + 64 * elf.section(name).number


def with_metadata(packed):
    note = struct.pack("<3I", 7, len(packed), 32) + b"AMDGPU\0\0" + packed
    return with_section(SAXPY.read_bytes(), ".note", note)


SCALE = b"""__global__ void __launch_bounds__(128) scale(float *a, int n, double z) {
        __shared__ float s[256];
        for (int i = 0; i < n; i++) s[i] = a[i];
        __syncthreads();
        a[threadIdx.x] = s[n];
    }"""


@functools.cache
def cubin(*options, source=SCALE):
    needs.module("cuda")
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(source, b"scale.cu", 0, [], [])
    nvrtc.nvrtcCompileProgram(program, 2 + len(options), [b"-arch=sm_90a", b"-lineinfo", *options])
    data = bytes(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, data)
    return data


def lz4_block(data):
    return lz4.block.compress(data, store_size=False)


def fatbin(data, method=None, stated=None):
    """PTX, and then one cubin for sm_90a, laid out as nvcc 13 does."""
    flag, pack = {None: (0, bytes), "zstd": (0x8000, zstandard.compress), "lz4": (0x2000, lz4_block)}[method]
    entries = b""
    for kind, flags, payload in ((1, 0x11, b".version 9.0"), (2, 0x100011 | flag, pack(data))):
        padded, sizes = payload + bytes(-len(payload) % 8), (len(payload), stated or len(data))
        packed_size, raw_size = sizes if flags & flag else (0, 0)
        fields = (kind, 0x101, 64, len(padded), packed_size, 90, flags, raw_size)
        entries += struct.pack("<HHIQI8xI8xQ8xQ", *fields) + padded
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries
