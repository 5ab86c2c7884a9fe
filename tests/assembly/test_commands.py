import pytest

from ktui.model.assembly import SourceOptions
from ktui.model.location import Location
from ktui.workbench.assembly import find_layouts, open_assembly
from ktui.workbench.binary import assemble_file
from tests.assembly.sources import SAMPLES
from tests.support import needs
from tests.support.sshd import remote, sshd  # noqa: F401


def test_layout_shows_the_marked_access(ktui):
    for name, ways in (("transpose.s", 32), ("transpose_padded.s", 1)):
        (access,) = ktui("layout", SAMPLES / name, "--json").json["accesses"]
        assert (access["space"], access["instruction"], access["conflict_ways"]) == (
            "lds",
            "ds_read_b32 v8, v4",
            ways,
        )
    assert "pad each row of 128 bytes to 132" in ktui("layout", SAMPLES / "transpose.s").stdout
    assert len(ktui("layout", SAMPLES / "transpose.s", "--all", "--json").json["accesses"]) == 16


def test_check_names_the_register_and_the_wait(ktui):
    outcome = ktui("check", SAMPLES / "hazard_gfx1250.s", "--json")
    (finding,) = outcome.json["findings"]
    assert (outcome.status, outcome.json["status"]) == (1, "review")
    assert (finding["register"], finding["wait"]) == ("v3", "s_wait_alu depctr_va_vdst(0)")
    assert ktui("check", SAMPLES / "transpose.s").status == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_as_people_save_them(ktui, tmp_path, encoding):
    path = tmp_path / "K.ASM"
    path.write_bytes(("; é\n" + (SAMPLES / "transpose.s").read_text()).replace("\n", "\r\n").encode(encoding))
    assert ktui("layout", path, "--json").json["accesses"][0]["conflict_ways"] == 32


@pytest.mark.parametrize(
    "flags", ["--grid=0", "--grid=\uff18", "--line=1", "--kernel=x", "--target=sm_90", "--arg=n"]
)
def test_bad_usage(ktui, flags):
    assert ktui("layout", SAMPLES / "transpose.s", flags).status == 2


@pytest.mark.parametrize("text", ["", "; nothing yet\n", "main:\n  pushq %rbp\n  ret\n"])
def test_a_file_without_instructions_is_bad_input(ktui, tmp_path, text):
    (tmp_path / "k.s").write_text(text)
    for command in ("check", "layout"):
        outcome = ktui(command, tmp_path / "k.s")
        assert (outcome.status, "holds no GPU instructions" in outcome.stderr) == (2, True)


def test_instructions_behind_a_missing_include_are_incomplete(ktui, tmp_path):
    (tmp_path / "k.s").write_text('.include "body.inc"\n')
    assert ktui("check", tmp_path / "k.s", "--json").json["status"] == "incomplete"


@pytest.mark.parametrize("name", ["transpose", "transpose_padded", "tiled_load", "hazard_gfx1250"])
def test_a_code_object_reads_like_its_source(ktui, bench, tmp_path, name):
    needs.tool("clang-22")
    source, built = SAMPLES / f"{name}.s", tmp_path / "k.co"
    assert not assemble_file(bench, Location(str(source)), Location(str(built))).errors
    layouts = [ktui("layout", path, "--all", "--json").json["accesses"] for path in (source, built)]
    assert [a["formula"] for a in layouts[0]] == [a["formula"] for a in layouts[1]]


def test_a_remote_file_and_its_includes(remote, tmp_path):  # noqa: F811
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "sizes.inc").write_text("PITCH = 128\n")
    (tmp_path / "k.s").write_text('.include "sizes.inc"\nv_mul_u32_u24 v1, PITCH, v0\nds_read_b32 v2, v1\n')
    options = SourceOptions(include_folders=("lib",))
    file = open_assembly(remote, Location(str(tmp_path / "k.s"), "gpu1"), options)
    assert find_layouts(file)[0].accesses[0].conflict_ways == 32
    assert file.stamps[str(tmp_path / "lib" / "sizes.inc")]
