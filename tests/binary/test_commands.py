import os
import shlex
import sys

import pytest

from ktui.config import Config
from ktui.model.assembly import SourceOptions
from ktui.model.location import Location
from ktui.model.task import Task
from ktui.vendors.amd.llvm import assembler
from ktui.workbench.assembly import open_assembly
from ktui.workbench.bench import Bench
from ktui.workbench.binary import assemble_file, diff_binaries, export_assembly, open_bytes
from tests.binary import objects
from tests.binary.objects import (
    SAXPY,
    SAXPY_SOURCE,
    assembled,
    compiled,
    kernel_source,
    listings_of,
    subject_of,
)
from tests.support import needs
from tests.support.sshd import remote, sshd  # noqa: F401


def changes(bench, before, after):
    files = (open_bytes(Location(name), data) for name, data in (("a", before), ("b", after)))
    return diff_binaries(bench, *files).changes


def test_the_sample_is_built_from_its_source(bench):
    assert changes(bench, SAXPY.read_bytes(), assemble_file(bench, Location(str(SAXPY_SOURCE))).data) == []


def test_binary(ktui):
    (found,) = ktui("binary", SAXPY, "--json").json["objects"]
    (kernel,) = found["kernels"]
    figures = [kernel[key] for key in ("name", "vgprs", "sgprs", "lds_bytes", "kernarg_bytes")]
    assert (found["target"], figures) == ("gfx942", ["saxpy", 4, 17, 0, 28])
    assert sum(kernel["mix"].values()) == 17 and kernel["occupancy"]["fraction"] == 1
    assert "limited by wave slots" in ktui("binary", SAXPY).stdout


@pytest.mark.parametrize(
    ("view", "text"),
    [
        ("disassembly", "s_cbranch_execz done"),
        ("descriptor", "AGPRs start at 4"),
        ("metadata", ".name: stride"),
        ("header", "amdgcn-amd-amdhsa--gfx942"),
        ("segments", "R-X"),
        ("sections", ".rodata"),
        ("symbols", "saxpy.kd"),
    ],
)
def test_every_tab_prints(ktui, view, text):
    assert text in ktui("binary", SAXPY, "--show", view).stdout


@pytest.mark.parametrize("flags", [(), ("-compress",)])
def test_bundles_alone_and_in_a_library(ktui, tmp_path, flags):
    inside = {"gfx942": SAXPY.read_bytes(), "gfx90a:xnack+": compiled("gfx90a:xnack+", "-g")}
    bundle = objects.bundled(tmp_path, inside, *flags)
    found = ktui("binary", objects.saved(tmp_path, bundle), "--json").json["objects"]
    assert {o["target"]: len(o["kernels"]) for o in found} == {"gfx942": 1, "gfx90a:xnack+": 2}
    library = objects.library(tmp_path, bundle + bytes(-len(bundle) % 4096) + bundle)
    assert len(ktui("binary", library, "--json").json["objects"]) == 4
    ambiguous = ktui("disasm", library, "--target", "gfx90a")
    assert ambiguous.status == 2 and "holds 2 objects" in ambiguous.stderr
    assert ktui("disasm", library, "--target", "3", "--exact", "--json").json["verified"]


def test_a_folder_lists_what_it_can(ktui, tmp_path):
    (tmp_path / "deep").mkdir()
    objects.saved(tmp_path, SAXPY.read_bytes(), "deep/A.HSACO")
    objects.saved(tmp_path, b"a job's log", "run.out")
    assert "deep/A.HSACO" in ktui("binary", tmp_path).stdout
    objects.saved(tmp_path, SAXPY.read_bytes()[:100], "cut.co")
    outcome = ktui("binary", tmp_path, "--json")
    assert outcome.status == 2 and len(outcome.json["objects"]) == 2 and "cut.co" in outcome.stderr


@pytest.mark.parametrize(("triple", "call"), [("x86_64", "call helper"), ("aarch64", "bl helper")])
def test_host_code(ktui, tmp_path, triple, call):
    (tmp_path / "a.c").write_text(
        "static int helper(int x) { return x * 3; } int entry(int x) { return helper(x); }"
    )
    objects.run(
        objects.llvm("clang"), "-target", f"{triple}-linux-gnu", "-g", "-fPIC", "-c", "a.c", cwd=tmp_path
    )
    objects.run(objects.llvm("ld.lld"), "-shared", "a.o", "-o", "a.so", cwd=tmp_path)
    listing = ktui("binary", tmp_path / "a.so", "--show", "disassembly", "--kernel", "entry").stdout
    assert call in listing and "a.c:1" in listing
    assert ktui("disasm", tmp_path / "a.so").status == 2


def test_a_cubin(ktui, tmp_path):
    path = objects.saved(tmp_path, objects.cubin(), "scale.cubin")
    (found,) = ktui("binary", path, "--json", "--no-mix").json["objects"]
    (kernel,) = found["kernels"]
    assert (found["target"], kernel["demangled"]) == ("sm_90a", "scale(float*, int, double)")
    assert (kernel["lds_bytes"], kernel["kernarg_bytes"], kernel["threads"]) == (1024, 24, 128)
    listing = ktui("binary", path, "--show", "disassembly").stdout
    assert "BAR.SYNC" in listing and "BRA .L_x_" in listing and "scale.cu:4" in listing


def test_export_edit_rebuild_diff(ktui, bench, tmp_path):
    source, rebuilt = tmp_path / "k.s", tmp_path / "k.co"
    outcome = ktui("disasm", SAXPY, "--exact", "-o", source, "--json")
    assert (outcome.status, outcome.json["verified"], outcome.json["differences"]) == (0, True, [])
    assert ktui("disasm", SAXPY, "-o", source).status == 0
    source.write_text(source.read_text().replace("\ts_waitcnt vmcnt(0)", "\ts_nop 3\n\ts_waitcnt vmcnt(0)"))
    assert ktui("disasm", SAXPY, "-o", source).status == 2
    built = ktui("asm", source, "-o", rebuilt)
    assert built.status == 0 and "-mcpu=gfx942" in built.stdout and "-shared" in built.stdout
    (listing,) = listings_of(bench, rebuilt.read_bytes())
    landings = [
        listing.instructions[listing.index_at(i.target)].mnemonic for i in listing.instructions if i.target
    ]
    assert landings == ["s_endpgm", "v_cmp_gt_u32_e32"]
    (change,) = ktui("diff", SAXPY, rebuilt, "--json").json["changes"]
    assert (change["kind"], change["added"], change["removed"]) == ("instructions", 1, 0)
    assert "s_nop 3" in change["diff"]


def test_plain_clang_builds_an_edited_export_whose_data_is_still_found(bench, tmp_path):
    original = compiled("gfx1030", "-mwavefrontsize64")
    text = export_assembly(bench, subject_of(original)).text
    edited = "".join(f"{line}\n" + "\ts_nop 2\n" * 9 * ("s_getpc" in line) for line in text.splitlines())
    (tmp_path / "FILE.s").write_text(edited)
    arguments = shlex.split(text.splitlines()[1].partition("or: clang ")[2])
    objects.run(objects.llvm("clang"), *arguments, cwd=tmp_path)

    def places(data):
        return [
            found.note
            for listing in listings_of(bench, data)
            for found in listing.instructions
            if found.target
        ]

    assert places((tmp_path / "FILE.co").read_bytes()) == places(original) and "_ZL5table" in places(original)


def test_only_exact_needs_raw_words_for_equal_text(bench):
    # v_pk_add_f32 with an unused selector bit clear.
    subject = subject_of(assembled(bench, kernel_source("gfx1250", ".long 0xcc290000, 0x18020902")))
    loose, exact = (export_assembly(bench, subject, exact=flag) for flag in (False, True))
    assert (loose.verified, loose.identical, loose.raw_instructions) == (True, False, 0)
    assert (exact.verified, exact.identical, exact.raw_instructions) == (True, True, 1)


def test_what_directives_and_yaml_cannot_say_is_written_raw(bench):
    data = SAXPY.read_bytes()
    data = objects.patched(data, subject_of(data).code.descriptors["saxpy"].offset + 49, b"\x04")
    export = export_assembly(bench, subject_of(data.replace(b"by_value", b"my_value")), exact=True)
    assert export.identical and export.raw_descriptors == 1
    assert "PRIORITY = 1" in export.text and ".amdgpu_metadata" not in export.text


def test_a_difference_is_reported(ktui, tmp_path, monkeypatch):
    real = assembler.assemble

    def faulty(host, text, **options):
        return real(host, text.replace("s_branch next_element", "s_branch done"), **options)

    monkeypatch.setattr("ktui.vendors.amd.binary.round_trip.assemble", faulty)
    for flags in ((), ("--exact",)):
        outcome = ktui("disasm", SAXPY, "--json", *flags)
        assert outcome.status == 1 and "0x1658" in outcome.json["differences"][0]


def test_errors_are_tied_to_their_lines(ktui, bench, tmp_path):
    source = tmp_path / "bad.s"
    (tmp_path / "more.inc").write_text("\n\nv_nonsense v1\n")
    body = '.macro broken\nv_mov_b32 v0\n.endm\nv_bad v0\nbroken\n.include "more.inc"\nprint "layout lds"'
    source.write_text(kernel_source("gfx942", body))
    outcome = ktui("asm", source, "--json")
    assert outcome.status == 1 and not (tmp_path / "bad.co").exists()
    assert [found["line"] for found in outcome.json["diagnostics"]] == [9, 10, 11]
    source.write_text(kernel_source("gfx942", "s_nop 0\ns_branch nowhere"))
    assert assemble_file(bench, Location(str(source))).errors[0].line == 7


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_sources_as_people_save_them(bench, tmp_path, encoding):
    text = "// größer\n" + SAXPY_SOURCE.read_text().replace(
        'amdgcn-amd-amdhsa--gfx942"', 'amdgpu9.42-amd-amdhsa-unknown-gfx942"'
    )
    source = objects.saved(tmp_path, text.replace("\n", "\r\n").encode(encoding), "-$(a b);.S")
    assert changes(bench, SAXPY.read_bytes(), assemble_file(bench, Location(str(source))).data) == []


def test_asm_replaces_only_its_own_builds(ktui, tmp_path):
    original = objects.saved(tmp_path, SAXPY.read_bytes(), "k.co")
    ktui("disasm", original, "-o", tmp_path / "k.s")
    for output in (original, objects.saved(tmp_path, b"notes", "notes.txt")):
        before = output.read_bytes()
        assert ktui("asm", tmp_path / "k.s", "-o", output).status == 2 and output.read_bytes() == before
    assert [ktui("asm", tmp_path / "k.s", "-o", tmp_path / "new.co").status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    ("text", "message"), [("s_endpgm\n", "names no target"), (kernel_source("gfx9999", ""), "Unknown target")]
)
def test_asm_needs_a_known_target(ktui, tmp_path, text, message):
    outcome = ktui("asm", objects.saved(tmp_path, text.encode(), "k.s"))
    assert outcome.status == 2 and message in outcome.stderr


def test_with_only_what_pip_installs(tmp_path):
    needs.module("ziglang")
    import rocm.llvm

    absent = dict.fromkeys(("clang", "ld.lld", "llvm-objdump"), "/no/such/tool")
    with Bench(
        Config(tools={**absent, "libLLVM": os.path.join(rocm.llvm.__path__[0], "librocmllvm.so")})
    ) as bench:
        source = Location(str(tmp_path / "k.s"))
        assert export_assembly(bench, subject_of(compiled("gfx1250", "-O2")), source, exact=True).identical
        built = assemble_file(bench, source)
    assert built.data and all(argv[0].startswith(sys.prefix) for argv in built.commands)


def test_a_diff_ignores_addresses_but_not_destinations(ktui, bench, tmp_path):
    text = SAXPY_SOURCE.read_text()
    moved = text.replace(".text\n", ".text\n.type pad, @function\npad: s_endpgm\n").replace(
        "done", "finished"
    )
    assert [(c.kind, c.kernel) for c in changes(bench, SAXPY.read_bytes(), assembled(bench, moved))] == [
        ("added", "pad")
    ]
    (change,) = changes(
        bench, SAXPY.read_bytes(), assembled(bench, text.replace("branch next_element", "branch done"))
    )
    assert (change.added, change.removed) == (1, 1)
    larger = objects.saved(
        tmp_path,
        assembled(
            bench, text.replace("vgpr_count: 4", "vgpr_count: 9").replace("free_vgpr 4", "free_vgpr 9")
        ),
    )
    outcome = ktui("diff", SAXPY, larger, "--threshold", "50")
    assert outcome.status == 1 and "vgprs: 4 → 9" in outcome.stdout and "VGPR_COUNT: 0 → 1" in outcome.stdout


def test_files_on_another_host(remote, tmp_path):  # noqa: F811
    from ktui.workbench.binary import open_binary, survey

    there = Location(str(objects.saved(tmp_path, SAXPY.read_bytes())), "gpu1")
    assert len(survey(remote, Location(str(tmp_path), "gpu1")).objects) == 1
    source, rebuilt = (Location(str(tmp_path / name), "gpu1") for name in ("k.s", "k.co"))
    assert export_assembly(remote, open_binary(remote, there).only(None, Task()), source).identical
    assemble_file(remote, source, rebuilt)
    assert diff_binaries(remote, open_binary(remote, there), open_binary(remote, rebuilt)).changes == []


def test_includes_and_the_preprocessor(ktui, bench, tmp_path):
    (tmp_path / "headers").mkdir()
    (tmp_path / "headers" / "waits.h").write_text("#define PAUSE s_nop 5\n")
    source = objects.saved(tmp_path, kernel_source("gfx942", '#include "waits.h"\nPAUSE').encode(), "k.S")
    assert ktui("asm", source, "--json").json["diagnostics"][0]["line"] == 6
    assert ktui("asm", source, "-I", tmp_path / "headers").status == 0
    assert objects.texts_of(bench, (tmp_path / "k.co").read_bytes()) == ["s_nop 5", "s_endpgm"]


def test_long_jumps_follow_edits(bench):
    body = "s_add_pc_i64 lit(20)\ns_add_pc_i64 lit64(8)\ns_nop 1\ns_nop 1\ns_nop 2"
    export = export_assembly(bench, subject_of(assembled(bench, kernel_source("gfx1250", body))), exact=True)
    assert export.identical
    (listing,) = listings_of(
        bench, assembled(bench, export.text.replace("\ts_nop 1", "\ts_nop 1\n\ts_nop 1"))
    )
    assert [listing.instructions[listing.index_at(i.target)].text for i in listing.instructions[:2]] == [
        "s_nop 2"
    ] * 2


def test_odd_labels_survive(bench):
    body = 's_branch end\ns_mov_b32 s0, 0x12345678\n.set inside, .-4\n"a b": s_branch "a b"\n'
    source = kernel_source("gfx942", body).replace("s_endpgm", "s_endpgm\nend:")
    export = export_assembly(bench, subject_of(assembled(bench, source)), exact=True)
    assert export.identical and "s_branch end" in export.text and ".set inside" in export.text


@pytest.mark.parametrize(
    ("name", "choice"),
    [
        ("k.s", ".if LONG\ns_nop PAUSE\n.else\ns_nop 0\n.endif"),
        ("k.S", "#if LONG\ns_nop PAUSE\n#else\ns_nop 0\n#endif"),
        ("k.S", ".ifdef LONG\ns_nop PAUSE\n.endif"),
        ("k.s", "#ifdef LONG\ns_nop PAUSE\n#else\ns_nop 0\n#endif"),
        ("k.s", "# define the pause\n# if it is long\ns_nop PAUSE"),
    ],
)
def test_constants_build_what_was_checked(ktui, bench, tmp_path, name, choice):
    source = objects.saved(tmp_path, kernel_source("gfx942", choice).encode(), name)
    assert ktui("asm", source, "-D", "LONG", "-D", "PAUSE=0x5").status == 0
    assert objects.texts_of(bench, (tmp_path / "k.co").read_bytes()) == ["s_nop 5", "s_endpgm"]
    read = open_assembly(bench, Location(str(source)), SourceOptions(defines={"LONG": 1, "PAUSE": 5}), Task())
    assert not read.program.faults and read.program.resolve("PAUSE") == "5"


@pytest.mark.parametrize("constant", ["A,-o,B=1", "A=one"])
def test_asm_refuses_a_constant_that_is_none(ktui, tmp_path, constant):
    source = objects.saved(tmp_path, kernel_source("gfx942", "s_nop 0").encode(), "k.s")
    assert ktui("asm", source, "-D", constant).status == 2 and not (tmp_path / "k.co").exists()
