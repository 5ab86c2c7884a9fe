import glob
import re
from pathlib import Path

import pytest

from corpus.code_objects import examine
from corpus.llvm_oracle import disagreements
from ktui.config import Config
from ktui.model.location import Location
from ktui.model.task import Task
from ktui.vendors.amd.binary.listing import REPAIRED
from ktui.vendors.features.occupancy import Occupancy
from ktui.vendors.registry import find_vendor
from ktui.workbench.bench import Bench
from ktui.workbench.binary import disassemble, export_assembly, open_binary
from ktui.workbench.binary.structure import Structure
from ktui.workbench.binary.survey import summarise
from tests.binary import objects
from tests.binary.objects import SAXPY, assembled, compiled, kernel_source, listings_of, subject_of, texts_of
from tests.support import needs

VARIANTS = [
    ("gfx803", "-mcode-object-version=4"),
    ("gfx908:sramecc+:xnack-", "-mcode-object-version=5"),
    ("gfx90a:xnack+", "-g"),
    ("gfx950", "-mcode-object-version=6"),
    ("gfx1030", "-mwavefrontsize64"),
    ("gfx1100", "-mcumode"),
    ("gfx11-generic", "-fPIC"),
    ("gfx1201", "-fvisibility=default"),
    ("gfx1250", "-O2"),
]
MISDECODED = {
    "0xd0310000, 0x00200000, 0x7c7c2420": "tensor_load_to_lds s[32:35], s[36:43] th:TH_LOAD_HT",
    "0xd0314000, 0, 0x7c7c0400": "tensor_store_from_lds s[0:3], s[4:11]",
    "0xcc352000, 0x0002a55c, 0xcc880084, 0x1a023108": (
        "v_wmma_scale_f32_32x16x128_f4 v[132:147], v[8:23], v[24:31], 0, v92, v82 matrix_a_reuse"
    ),
    "0xcc880084, 0x1a023108": "v_wmma_f32_32x16x128_f4 v[132:147], v[8:23], v[24:31], 0",
}


@pytest.mark.parametrize(("target", "flag"), VARIANTS)
def test_compiled_code_agrees_with_llvm_and_round_trips(bench, target, flag):
    subject = subject_of(compiled(target, flag))
    assert subject.target == target
    result = examine(bench, subject)
    assert (result["disagreements"], result["differences"]) == ([], ())
    assert (result["undecoded"], result["raw_descriptors"]) == (0, 0)


def test_the_oracle_notices_a_wrong_field(bench, tmp_path):
    data = SAXPY.read_bytes()
    subject = subject_of(data)
    wrong = objects.patched(data, subject.code.descriptors["saxpy"].offset, b"\x40")
    wrong = objects.patched(wrong, subject.code.kernels[0].offset + 4, b"\x08")
    found = disagreements(
        objects.llvm("clang").parent, objects.saved(tmp_path, wrong), subject.code, listings_of(bench, data)
    )
    assert [text.partition(":")[0] for text in found] == [
        "saxpy group_segment_fixed_size",
        "instruction at 0x1600",
    ]


def test_every_object_of_librocrand(bench):
    path = next(iter(glob.glob("/usr/lib/*/librocrand.so.1")), None) or needs.missing(
        "librocrand1 is not installed"
    )
    file = open_binary(bench, Location(path))
    subjects = [file.load(index, Task()) for index in file.contents]
    assert {"gfx803", "gfx90a:xnack+", "gfx90a:xnack-", "gfx1030"} <= {subject.target for subject in subjects}
    assert all(len(subject.code.kernels) == 80 and not subject.problem for subject in subjects)
    # `make corpus` does the same to the others. This one has old descriptors and v_cmpx encodings.
    result = examine(bench, file.only("gfx1030", Task()))
    assert (result["disagreements"], result["differences"], result["undecoded"]) == ([], (), 0)


@pytest.mark.parametrize("flag", ["--strip-all", "--strip-sections", "--remove-section=.note"])
def test_stripped_objects(bench, tmp_path, flag):
    whole = compiled("gfx950", "-mcode-object-version=6")
    objects.run(objects.llvm("llvm-objcopy"), flag, objects.saved(tmp_path, whole), tmp_path / "less.co")
    subject = subject_of((tmp_path / "less.co").read_bytes())
    assert not subject.problem
    assert [(k.name, k.size, k.usage.lds_bytes) for k in subject.code.kernels] == [
        (k.name, k.size, k.usage.lds_bytes) for k in subject_of(whole).code.kernels
    ]
    export = export_assembly(bench, subject)
    assert export.verified, export.differences


def test_code_object_version_3(bench):
    data = compiled("gfx90a:xnack+", "-g")
    subject = subject_of(objects.patched(objects.patched(data, 8, b"\x01"), 49, b"\x01"))
    identity = {field.name: field.value for field in subject.code.identity()}
    assert (identity["Code object version"], identity["XNACK"], subject.target) == (
        "3",
        "on",
        "gfx90a:xnack+",
    )
    export = export_assembly(bench, subject, exact=True)
    assert export.verified and any("version 3" in note for note in export.notes)
    rebuilt = subject_of(assembled(bench, export.text))
    assert rebuilt.code.identity() == subject.code.identity()


def disassemblers():
    import rocm.llvm

    wheel = Path(rocm.llvm.__path__[0], "librocmllvm.so")
    return {"host": {}, "wheel": {"libLLVM": str(wheel)}, "objdump": {"libLLVM": "/no/such/library"}}


@pytest.mark.parametrize("route", ["host", "wheel", "objdump"])
def test_misdecoded_instructions_show_as_what_they_are(bench, route):
    lookalike = "v_mov_b32_e32 v0, 0xd0310000"
    body = "".join(f".long {words}\n{lookalike}\ns_nop 1\n" for words in MISDECODED)
    data = assembled(bench, kernel_source("gfx1250", body))
    with Bench(Config(tools=disassemblers()[route])) as other:
        (listing,) = listings_of(other, data)
        export = export_assembly(other, subject_of(data), exact=True)
    assert [found.text for found in listing.instructions] == [
        *(text for shown in MISDECODED.values() for text in (shown, lookalike, "s_nop 1")),
        "s_endpgm",
    ]
    assert [found.note for found in listing.instructions[:12:3]] == [REPAIRED] * 4
    assert export.identical and export.raw_instructions == 4
    assert ".long 0xd0314000, 0x00000000, 0x7c7c0400  // tensor_store_from_lds s[0:3], s[4:11]" in export.text


def test_an_unknown_long_instruction_does_not_show_its_tail(bench):
    data = assembled(bench, kernel_source("gfx942", ".long 0xd3ff0000, 0x7e020280\n.long 0, 0"))
    assert texts_of(bench, data) == [".long 0xd3ff0000, 0x7e020280", ".fill 2, 4, 0x0", "s_endpgm"]


def test_real_registers_follow_branches(bench):
    body = "s_set_vgpr_msb 0x41\ns_cbranch_scc0 far\nv_mov_b32 v1, v2\n"
    body += "s_set_vgpr_msb 0\ns_endpgm\nfar: ds_load_b32 v3, v4"
    (listing,) = listings_of(bench, assembled(bench, kernel_source("gfx1250", body)))
    assert [found.note for found in listing.instructions if found.note] == ["v257, v258", "v259, v260"]


def test_source_lines_and_data_references(bench):
    subject = subject_of(compiled("gfx90a:xnack+", "-g"))
    listings = {found.function.name: found for found in disassemble(bench, subject, subject.code.functions)}
    lines = subject.code.with_source_lines(listings["halve"], Task()).lines.values()
    wanted = (
        objects.KERNELS.splitlines().index("  values[__builtin_amdgcn_workitem_id_x()] *= (_Float16)0.5;") + 1
    )
    assert ("demo.cpp", wanted) in {(Path(source.file).name, source.line) for source in lines}
    assert {"_ZL5table", "calls", "chosen"} <= {found.note for found in listings["_ZL6lookupi"].instructions}


def test_the_descriptor_covers_all_64_bytes_and_every_byte_has_an_owner():
    subject = subject_of(SAXPY.read_bytes())
    fields = subject.code.descriptor(subject.code.kernels[0])
    start = fields[0].offset
    assert [byte for f in fields for byte in range(f.offset, f.offset + f.size)] == list(
        range(start, start + 64)
    )
    structure = Structure(subject)
    paths = [" > ".join(structure.path(offset)) for offset in range(subject.blob.size)]
    assert paths[start + 8] == ".rodata > saxpy > descriptor > KERNARG_SIZE = 28"
    assert paths[48].startswith("ELF header > Machine = gfx942")
    assert (
        paths[subject.blob.read(0, 4096).index(b"stride")]
        == ".note > saxpy > metadata > argument 4 > .name: stride"
    )
    assert all(paths)


@pytest.mark.parametrize("target", ["gfx906", "gfx942", "gfx1030", "gfx1100", "gfx1250"])
def test_occupancy_agrees_with_clang(tmp_path, target):
    cases = [(40, 4), (100, 4), (200, 4), (8, 20000)]
    source = "".join(
        f"__attribute__((address_space(3), loader_uninitialized)) static volatile char lds{n}[{lds}];\n"
        f'extern "C" __attribute__((amdgpu_kernel, amdgpu_flat_work_group_size(256, 256))) void k{n}() '
        f'{{ lds{n}[0] = 1; asm volatile("" ::: "v{vgprs}"); }}\n'
        for n, (vgprs, lds) in enumerate(cases)
    )
    (tmp_path / "k.cpp").write_text(source)
    machine = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={target}", "-nogpulib", "-O2"]
    text = objects.run(objects.llvm("clang"), *machine, "-S", tmp_path / "k.cpp", "-o", "-")
    subject = subject_of(compiled(target, source=source))
    ours = [summarise(subject, kernel).occupancy for kernel in subject.code.kernels]
    # clang counts the waves of one of four SIMDs, also those too few to make up a workgroup.
    theirs = [4 * int(waves) // ours[0].waves_per_block for waves in re.findall(r"; Occupancy: (\d+)", text)]
    assert [fit.blocks for fit in ours] == theirs
    assert ours[2].limited_by == "VGPRs"


def test_nvidia_occupancy():
    estimate = find_vendor("nvidia").feature(Occupancy).estimate
    assert (estimate("sm_90a", 256, 168, 1024).blocks, estimate("sm_90a", 256, 168, 1024).limited_by) == (
        1,
        "registers",
    )
    assert estimate("sm_80", 128, 32, 49152).blocks == 3
    assert estimate("sm_90a", 128, 32, 228 * 1024).blocks == 0
    assert estimate("sm_35", 128, 32, 0) is None
