"""A save changes what the user typed, and nothing else."""

import codecs
import os
import shutil
import threading

import pytest

from ktui.model.errors import InputError
from ktui.model.location import Location
from ktui.workbench.files.documents import read_document, save_document
from tests.support.needs import SAMPLES
from tests.support.screen import running
from tests.support.terminal import KTUI, Terminal


def replace_in(bench, path, old, new):
    document = read_document(bench, Location(str(path)))
    save_document(bench, document, document.text.replace(old, new))


@pytest.fixture
def source(tmp_path):
    return tmp_path / shutil.copy(SAMPLES / "assembly" / "transpose.s", tmp_path)


async def editing(driver):
    await driver.see("gfx942")
    await driver.press("i")
    await driver.until(lambda: hasattr(driver.app.focused, "whole_text"))
    return driver.app.focused


def test_a_read_only_file_is_refused(bench, source):
    source.chmod(0o444)
    before = source.read_bytes()
    with pytest.raises(InputError, match="read-only"):
        replace_in(bench, source, "s_endpgm", "s_nop 0")
    assert source.read_bytes() == before


@pytest.mark.parametrize("new", ["", "s_nop 0\ns_endpgm"])
def test_hard_links_and_the_owner_stay(bench, source, new):
    link, owner = source.with_name("link.s"), 1234 if os.geteuid() == 0 else os.geteuid()
    os.link(source, link)
    os.chown(source, owner, -1)
    expected = source.read_text().replace("s_endpgm", new)
    replace_in(bench, source, "s_endpgm", new)
    assert (link.read_text(), source.stat().st_uid, source.samefile(link)) == (expected, owner, True)
    assert sorted(os.listdir(source.parent)) == ["link.s", "transpose.s"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\r\nb\nold\r\nc\rd", "a\r\nb\né\r\nc\rd".encode().replace(b"\xa9\r\n", b"\xa9\n")),
        (b"a\rold\r", "a\ré\r".encode()),
        (codecs.BOM_UTF8 + b"old\r\n", codecs.BOM_UTF8 + "é\r\n".encode()),
        ("\ufeffa\r\nold".encode("utf-16-be"), "\ufeffa\r\né".encode("utf-16-be")),
        (b"# coding: latin-1\n# \xf6\xdf\nold\n", b"# coding: latin-1\n# \xf6\xdf\n\xe9\n"),
    ],
)
def test_line_ends_and_the_encoding_stay(bench, tmp_path, before, after):
    path = tmp_path / "k.py"
    path.write_bytes(before)
    replace_in(bench, path, "old", "é")
    assert path.read_bytes() == after


def test_what_is_typed_into_plain_ascii_is_saved_as_utf8(bench, tmp_path):
    path = tmp_path / "k.s"
    path.write_bytes(b"; old")
    replace_in(bench, path, "old", "é")
    assert path.read_bytes() == "; é".encode()


def test_bytes_that_cannot_be_written_back_are_refused(bench, tmp_path):
    path = tmp_path / "k.s"
    path.write_bytes(codecs.BOM_UTF8 + b"old \x81\xff")
    with pytest.raises(InputError, match="saving would change them"):
        replace_in(bench, path, "old", "new")


async def test_keys_typed_during_a_slow_save_stay_in_the_editor(bench, source, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(
        "ktui.ui.widgets.editor.save_document", lambda *args: released.wait() and save_document(*args)
    )
    async with running(bench, source) as driver:
        editor = await editing(driver)
        await driver.press("Q", "f2", "Z")
        released.set()
        await driver.until(lambda: "Q" in source.read_text() and not driver.pane.background.running("save"))
        assert editor.unsaved and "QZ" in editor.whole_text
        await driver.press("f2")
        await driver.until(lambda: "QZ" in source.read_text() and not editor.display)


def test_unsaved_text_survives_a_closed_terminal(source):
    before = source.read_text()
    for expected, keys in (("// typed", "// typed"), ("left unsaved", "")):
        with Terminal([*KTUI, source], (130, 36)) as terminal:
            terminal.see("gfx942")
            terminal.press("i")
            terminal.see("F2")
            terminal.type(keys)
            terminal.see(expected)
            if not keys:
                assert source.read_text() == before
                terminal.press("F2")
                terminal.until_gone("F2")
    assert "// typed" in source.read_text()
