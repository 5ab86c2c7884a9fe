"""Short ways to read, check and lay out a piece of assembly."""

from corpus.compiled_kernels import compile_to_assembly
from ktui.model.assembly import LaunchOptions, SourceOptions
from ktui.model.task import Task
from ktui.vendors.amd.assembly.program import AmdProgram
from tests.support import needs

SAMPLES = needs.SAMPLES / "assembly"
MODE_2 = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 2\n"


def program(text, target=None, files=None, **options):
    return AmdProgram(text, "k.s", SourceOptions(target, **options), (files or {}).get, Task())


def check(text, target="gfx1250", threads=None, **options):
    launch = LaunchOptions(threads and (threads, 1, 1))
    return program(text.replace(" / ", "\n"), target, **options).check(Task(), launch)


def accesses(text, target=None, space="lds", **launch):
    read = program(text.replace(" / ", "\n"), target)
    layout = read.layout(read.kernels[0], LaunchOptions(**launch), Task())
    return [access for access in layout.accesses if access.space == space]


def by_thread(access):
    values, active = access.addresses.values.ravel().tolist(), access.addresses.active.ravel().tolist()
    return {thread: value + access.offsets[0] for thread, value in enumerate(values) if active[thread]}


def compiled(source, target, *flags):
    return compile_to_assembly(needs.tool("clang-22"), source, target, *flags)


def kernel(body, target="gfx942", threads=256, shape=None, **settings):
    """A whole file that assembles. `settings` are those of its descriptor."""
    settings = {"next_free_vgpr": 64, "next_free_sgpr": 32, "group_segment_fixed_size": 4096} | settings
    if target.startswith(("gfx90a", "gfx94", "gfx95")):
        settings.setdefault("accum_offset", 32)
    required = f", .reqd_workgroup_size: {list(shape)}" if shape else ""
    return "\n".join(
        [
            f'.amdgcn_target "amdgcn-amd-amdhsa--{target}"',
            "k: " + body.replace(" / ", "\n"),
            "s_endpgm\n.globl k\n.rodata\n.p2align 6\n.amdhsa_kernel k",
            *(f".amdhsa_{name} {value}" for name, value in settings.items()),
            ".end_amdhsa_kernel\n.amdgpu_metadata\n---\namdhsa.version: [1, 2]\namdhsa.kernels:",
            "  - {.name: k, .symbol: k.kd, .kernarg_segment_size: 8, .kernarg_segment_align: 8,",
            f"     .group_segment_fixed_size: {settings['group_segment_fixed_size']}, .wavefront_size: 64,",
            "     .private_segment_fixed_size: 0, .sgpr_count: 16, .vgpr_count: 8,",
            f"     .max_flat_workgroup_size: {threads}{required}}}",
            "...\n.end_amdgpu_metadata\n",
        ]
    )
