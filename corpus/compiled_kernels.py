"""Kernels for clang to compile, whose own waits are the oracle for the checks."""

import random
import re
import subprocess
from collections.abc import Iterator

EXPERT_MODE = ("-mllvm", "-amdgpu-expert-scheduling-mode")

PRELUDE = """
#define TX __builtin_amdgcn_workitem_id_x()
#define TY __builtin_amdgcn_workitem_id_y()
#define GX __builtin_amdgcn_workgroup_id_x()
#define GY __builtin_amdgcn_workgroup_id_y()
#define SIZE(x, y) __attribute__((reqd_work_group_size(x, y, 1)))
#define SYNC() __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "workgroup"), __builtin_amdgcn_s_barrier()
typedef float f4 __attribute__((ext_vector_type(4)));
typedef float f8 __attribute__((ext_vector_type(8)));
typedef _Float16 h16 __attribute__((ext_vector_type(16)));
"""

MATRIX_KERNEL = """
kernel SIZE(128, 1) void matmul(global h16 *a, global h16 *b, global f8 *c, int steps) {
    local h16 tile[128];
    f8 sums[4] = {0};
    for (int k = 0; k < steps; k++) {
        tile[TX] = a[k * 128 + TX];
        SYNC();
        for (int j = 0; j < 4; j++) {
            sums[j] = __builtin_amdgcn_wmma_f32_16x16x32_f16(
                0, tile[(TX + j * 32) % 128], 0, b[k * 512 + j * 128 + TX], 0, sums[j], 0, 0);
            sums[j][j] = __builtin_amdgcn_exp2f(sums[j][j]);
        }
        SYNC();
    }
    for (int j = 0; j < 4; j++) c[j * 128 + TX] = sums[j];
}
"""

_STATEMENTS = (
    "{x} = in[{index}] * {y} + {z};",
    "{x} += tile[({index}) & 1023];",
    "tile[({index}) & 1023] = {x} - {y};",
    "out[{index}] = {x} * {y};",
    "{x} = __builtin_amdgcn_exp2f({y}) + {z};",
    "{x} = __builtin_amdgcn_rcpf({y});",
    "wide[{index}] = (double){x} * wide[TX + {k}] + 1.5;",
    "{x} += ((global f4 *)in)[{index}].z;",
    "(n > {k} ? (float *)tile : (float *)out)[TX + {k}] = {x};",
    "{x} = in[n + {k}] - {y};",
    "SYNC();",
)
_INDEXES = ("TX + {k}", "TX * {k} + i", "(TX ^ {k}) + GX * 256", "(int){z} & 255", "TX * n + {k}")
_BLOCKS = ("if ({x} > {y}) {{", "if (n > {k}) {{", "for (int i = 0; i < n; i++) {{", "if (TX < {k}) {{")
_WAIT = re.compile(r"\s*(?:s_wait_alu .*(?:va_vdst|vm_vsrc)|s_waitcnt |s_wait_(?:load|ds|km)cnt)")


def random_kernel(seed: int, statements: int = 30) -> str:
    """Loads, stores and arithmetic of every pipe, among branches and loops."""
    chance, lines, depth = random.Random(seed), [], 0
    for _ in range(statements):
        names = dict(zip("xyz", chance.sample("abcdef", 3), strict=True), k=chance.randrange(1, 64))
        if depth < 2 and chance.random() < 0.15:
            lines.append(chance.choice(_BLOCKS).format(**names))
            depth += 1
        lines.append(
            chance.choice(_STATEMENTS).format(index=chance.choice(_INDEXES).format(**names), **names)
        )
        if depth and chance.random() < 0.25:
            lines.append("}")
            depth -= 1
    return (
        f"kernel SIZE(256, 1) void k{seed}"
        "(global float *in, global float *out, global double *wide, int n) {\n"
        "local float tile[1024]; int i = n; float a = in[TX], b = TX, c = n, d = 1, e = a * a, f = b + a;\n"
        + "\n".join(lines)
        + "}" * depth
        + "\nout[TX] = a + b + c + d + e + f + tile[TX];\n}\n"
    )


def compile_to_assembly(clang: str, source: str, target: str, *flags: str) -> str:
    command = [clang, "-x", "cl", "-cl-std=CL2.0", "-cl-no-stdinc", "-nogpulib", "-O2", "-S", "-o", "-", "-"]
    command += ["-target", "amdgcn-amd-amdhsa", f"-mcpu={target}", *flags]
    built = subprocess.run(command, input=PRELUDE + source, capture_output=True, text=True, check=False)
    if built.returncode:
        raise RuntimeError(built.stderr)
    return built.stdout


def without_each_wait(assembly: str) -> Iterator[tuple[int, str, str]]:
    """The line of a wait, the wait, and the code without it and without the metadata."""
    lines = assembly.partition(".amdgpu_metadata")[0].split("\n")
    for index, line in enumerate(lines):
        if _WAIT.match(line):
            yield index + 1, line.strip(), "\n".join([*lines[:index], "", *lines[index + 1 :]])
