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


def check(text, target="gfx1250", **options):
    return program(text.replace(" / ", "\n"), target, **options).check(Task())


def accesses(text, target=None, space="lds", **launch):
    read = program(text.replace(" / ", "\n"), target)
    layout = read.layout(read.kernels[0], LaunchOptions(**launch), Task())
    return [access for access in layout.accesses if access.space == space]


def by_thread(access):
    values, active = access.addresses.values.ravel().tolist(), access.addresses.active.ravel().tolist()
    return {thread: value + access.offsets[0] for thread, value in enumerate(values) if active[thread]}


def compiled(source, target, *flags):
    return compile_to_assembly(needs.tool("clang-22"), source, target, *flags)
