import pytest

from ktui.model.assembly import SourceOptions
from ktui.model.location import Location
from ktui.workbench.assembly import check_assembly, open_assembly
from ktui.workbench.assembly.checks import check_verdict
from tests.assembly.sources import check, compiled, kernel, program

LOAD, USE, WAIT = "ds_read_b32 v1, v0", "v_mov_b32 v2, v1", "s_waitcnt lgkmcnt(0)"
POINTER = "s_getpc_b64 s[12:13] / s_add_i32 s8, {}, 4 / s_add_u32 s12, s12, s8 / s_addc_u32 s13, s13, 0"
CALL, RETURN = "s_swappc_b64 s[20:21], s[12:13]", "s_setpc_b64 s[20:21]"


@pytest.fixture
def opened(bench, tmp_path):
    def open_text(text, **options):
        (tmp_path / "k.s").write_text(text.replace(" / ", "\n"))
        return open_assembly(bench, Location(str(tmp_path / "k.s")), SourceOptions(**options))

    return open_text


def test_a_file_that_does_not_assemble_has_its_errors(opened):
    report = check_assembly(opened(kernel("v_bogus v1 / v_add_f32 v1, v2 / s_nop 0")))
    assert [(finding.id, finding.line) for finding in report.hazards] == [("assembler", 2), ("assembler", 3)]
    assert check_verdict(report).startswith("review: 2 assembler errors")


def test_without_an_assembler_nothing_is_checked(opened):
    report = check_assembly(opened("s_endpgm", target="gfx999"))
    assert (report.status, report.rules[0].ran) == ("incomplete", False)


def test_the_verdict_names_the_rules(ktui, tmp_path):
    (tmp_path / "k.s").write_text(kernel("v_mov_b32 v1, 0", "gfx908"))
    rules = {rule["name"]: rule["ran"] for rule in ktui("check", tmp_path / "k.s", "--json").json["rules"]}
    assert (rules["assembler"], rules["allocation"], rules["wait-states"]) == (True, True, False)
    *_, listed, verdict = ktui("check", tmp_path / "k.s").stdout.strip().split("\n")
    assert listed.startswith("Ran: assembler, memory-waits, lds-order, allocation.")
    assert "Not run: wait-states (ktui has none for gfx908)" in verdict


def test_words_are_decoded_in_place(opened):
    # A load, a branch over its wait, and a use whose line also ends the load.
    file = opened(kernel(".long 0xD86C0000 / .long 0x01000000, 0xBF850001 / .long 0xBF8CC07F, 0x7E040301"))
    (finding,) = check_assembly(file).findings
    assert (finding.line, finding.producer_line, finding.instruction) == (4, 2, "v_mov_b32_e32 v2, v1")
    assert list(file.program.listing.hints(file.program.path, 3).values()) == ["s_cbranch_scc1 1"]


def test_words_that_do_not_decode_are_an_error(ktui, tmp_path):
    (tmp_path / "k.s").write_text(kernel(".long 0xffffffff, 0xffffffff").replace("s_endpgm", ""))
    outcome = ktui("check", tmp_path / "k.s")
    assert (outcome.status, "None of its words decodes" in outcome.stderr) == (2, True)


@pytest.mark.parametrize(
    ("jump", "status"),
    [
        ("s_branch 2", "checked"),
        ("s_branch 3", "review"),
        ("s_branch 1", "incomplete"),
        ("s_branch 3 / .p2align 4", "incomplete"),
        ("s_getpc_b64 s[4:5] / s_add_u32 s4, s4, 20 / s_addc_u32 s5, s5, 0 / s_setpc_b64 s[4:5]", "checked"),
        ("s_getpc_b64 s[4:5] / s_add_u32 s4, s4, 24 / s_addc_u32 s5, s5, 0 / s_setpc_b64 s[4:5]", "review"),
        (f"{POINTER.format('a')} / s_add_u32 s12, s12, s2 / s_setpc_b64 s[12:13]", "incomplete"),
    ],
)
def test_distances_are_followed(opened, jump, status):
    code = f"{LOAD} / {jump} / s_mov_b32 s0, 0x12345 / a: {WAIT} / {USE}"
    assert check_assembly(opened(kernel(code, threads=64))).status == status


def test_a_call_returns_only_to_its_own_place():
    chosen = f"{POINTER.format('idle')} / s_cbranch_scc1 go / {POINTER.format('busy')} / go: "
    functions = f" / s_endpgm / idle: {RETURN} / busy: v_mov_b32 v5, v6 / {RETURN}"
    code = f"{chosen}{CALL} / {USE} / {LOAD} / {CALL} / {WAIT}{functions}"
    assert check(code, "gfx942").status == "checked"
    assert [f.register for f in check(code.replace("v5, v6", "v5, v1"), "gfx942").findings] == ["v1"]
    assert [f.register for f in check(code.replace(WAIT, USE), "gfx942").findings] == ["v1"]


def test_a_compiled_call_is_followed_into_its_function():
    source = "__attribute__((noinline)) float f(float x) { return x * x; }\n"
    output = compiled(source + "kernel void k(global float *p) { p[TX] = f(p[TX]); }", "gfx942")
    assert ("s_swappc" in output, check(output, "gfx942").status) == (True, "checked")
    without_its_wait = output.replace("s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)", "", 1)
    assert "v0" in [finding.register for finding in check(without_its_wait, "gfx942").hazards]


@pytest.mark.parametrize(
    "test",
    [
        ".ifndef .option.machine_version_major",
        ".if .amdgcn.gfx_generation_number == 9 && .amdgcn.gfx_generation_stepping == 2",
        "v_mov_b32 v9, s4 / .if .amdgcn.next_free_vgpr == 10 && .amdgcn.next_free_sgpr == 5",
        ".amdgcn.next_free_vgpr = 20 / v_mov_b32 v9, 0 / .if .amdgcn.next_free_vgpr == 20",
        ".if UC_VERSION_GFX11 == 6",
        "#if defined(__gfx942__) && __GFX9__ / #define YES 1 / #endif / .if YES",
    ],
)
def test_symbols_are_predefined_as_by_the_assembler(opened, test):
    text = f'{test} / .else / .error "no" / .endif / .amdgcn_target "amdgcn-amd-amdhsa--gfx942" / s_endpgm'
    assert check_assembly(opened(text)).status == "checked"


@pytest.mark.parametrize(
    ("code", "target"),
    [
        ("v_mac_f32 v0, v1, v2", "gfx90a"),
        ("v_mfma_f32_16x16x32_f16 a[0:3], v[0:3], v[4:7], 0", "gfx950"),
        ("v_add_u32 v0, vcc, v1, v2", "gfx803"),
    ],
)
def test_a_guessed_target_assembles_the_file_and_says_so(opened, code, target):
    report = check_assembly(opened(f"{code} / s_endpgm"))
    assert (report.target, report.status, "guessed" in report.notes[0]) == (target, "checked", True)
    assert not program(code, target).guess


def test_metadata_may_have_integer_keys(ktui, tmp_path):
    (tmp_path / "k.s").write_text(kernel("v_mov_b32 v1, 0").replace("---", "---\ncustom:\n  3: 32"))
    assert ktui("asm", tmp_path / "k.s").status == 0
    exported = ktui("disasm", tmp_path / "k.co", "--json").json
    assert (exported["identical"], "\n  3: 32\n" in exported["text"]) == (True, True)
    assert ktui("check", tmp_path / "k.co").status == 0
    assert ktui("diff", tmp_path / "k.co", tmp_path / "k.co").status == 0


def test_the_guess_for_a_listing_has_its_instructions(opened):
    listing = "0000000000000000 <k>:\n\tv_mac_f32_e32 v0, v1, v2 // 000000000000: 2C000501\n"
    assert check_assembly(opened(listing)).target == "gfx90a"


@pytest.mark.parametrize(
    ("padding", "hazards"),
    [
        (".p2align 8", []),
        ("s_nop 0 / " * 60, []),
        ("s_nop 0 / " * 59, ["preload-entry"]),
        ("", ["preload-entry"]),
        (".fill 60, 4, 0xbf800000", []),
        (".fill 50, 4, 0xbf800000", ["preload-entry"]),
        (".p2align 6", ["preload-entry"]),
    ],
    ids=["aligned", "counted", "one short", "none", "filled", "filled short", "aligned short"],
)
def test_preloaded_arguments_need_their_entry(opened, padding, hazards):
    body = f"s_load_dword s2, s[0:1] / {WAIT} / s_branch a / {padding} / a: " + "v_mov_b32 v1, s2 / " * 70
    settings = {"user_sgpr_kernarg_segment_ptr": 1, "user_sgpr_kernarg_preload_length": 1}
    assert [found.id for found in check_assembly(opened(kernel(body, **settings))).hazards] == hazards


def test_code_that_only_the_preloading_entry_reaches_is_checked(opened):
    text = kernel(
        f"s_branch a / .p2align 8 / {LOAD} / {USE} / a: s_nop 0", user_sgpr_kernarg_preload_length=1
    )
    assert [found.id for found in check_assembly(opened(text)).hazards] == ["missing-waitcnt"]


def test_the_preloading_entry_may_branch_back_into_the_prologue(opened):
    load = "s_load_dword s5, s[0:1]"
    body = f"s_branch b / a: s_mov_b32 s6, s5 / b: s_endpgm / .p2align 8 / {load} / {WAIT} / s_branch a"
    texts = (kernel(own, user_sgpr_kernarg_preload_length=1) for own in (body, body.replace(WAIT, "")))
    assert [check_assembly(opened(text)).status for text in texts] == ["checked", "review"]


def test_a_flat_load_needs_no_lds_wait_in_a_kernel_that_forms_no_lds_address():
    code = f"flat_load_dword v1, v[4:5] / s_waitcnt vmcnt(0) / {USE}"
    assert check(kernel(code), "gfx942").status == "checked"
    assert check(kernel(f"s_mov_b64 s[4:5], src_shared_base / {code}"), "gfx942").status == "review"
