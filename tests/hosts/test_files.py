import os
import sys
import threading
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ktui.config import Config, HostSettings
from ktui.config.schema import RemoteSettings
from ktui.hosts import cache, memory
from ktui.model.errors import CancelledError, InputError, UnavailableError
from ktui.model.location import Location
from ktui.model.task import Task
from ktui.storage.folders import cache_folder, state_folder
from ktui.workbench.bench import Bench
from ktui.workbench.files.documents import read_document, save_document
from ktui.workbench.files.watching import take_stamps, wait_for_change
from ktui.workbench.hosts.choices import list_interpreters, pick_interpreter
from ktui.worker.jobs import transfer

ODD_NAME = "-a 'b' \"c\" $(touch x) 核心\n.co"


@pytest.fixture(scope="module")
def remote(sshd):
    with Bench(sshd.config(remote=RemoteSettings(cache_mib=4))) as bench:
        yield bench


def there(path):
    return Location(str(path), "gpu1")


def cached_files():
    return sorted(
        path.name for path in cache_folder("").rglob("*") if "files" in path.parts and path.is_file()
    )


def test_a_typed_path_is_placed_on_the_host_that_it_means(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a:b.s").touch()
    bench = Bench(Config(host="gpu1"))
    here, absent = bench.locate("a:b.s"), bench.locate("~/k.s")
    assert (here, absent) == (Location(f"{tmp_path}/a:b.s"), there("~/k.s"))
    assert [bench.locate(text).host for text in ("local:k.s", "me@gpu2:k.s")] == ["local", "me@gpu2"]
    assert bench.locate_output("k.co", here) == Location(f"{tmp_path}/k.co")
    assert bench.locate_output("k.co", absent) == bench.locate_output("gpu1:k.co", here) == there("k.co")


def test_a_file_comes_compressed_with_progress_and_only_once(remote, sshd):
    (sshd.home / ODD_NAME).write_bytes(data := b"v_mfma_f32_16x16x16_f16 a[0:3]\n" * 100_000)
    remote.host("gpu1").connect()
    reports, before = [], sshd.wire.bytes_from_server
    task = Task(lambda *report: reports.append(report))
    copy = remote.fetch(there(f"~/{ODD_NAME}"), task)
    assert (copy.name, copy.read_bytes()) == (ODD_NAME, data)
    assert sshd.wire.bytes_from_server - before < len(data) / 20
    assert (reports[0][1], reports[-1][1]) == (0, 1) and len(reports) > 5 and "(3 MiB)" in reports[0][0]
    reports.clear()
    assert (remote.fetch(there(ODD_NAME), task), reports) == (copy, [])


def test_a_changed_original_or_a_damaged_copy_is_fetched_again(remote, tmp_path):
    (path := tmp_path / "k.co").write_bytes(b"one")
    times = path.stat().st_atime_ns, path.stat().st_mtime_ns
    copy = remote.fetch(there(path))
    path.write_bytes(b"two")
    os.utime(path, ns=times)
    assert remote.fetch(there(path)).read_bytes() == b"two"
    copy.write_bytes(b"damaged")
    assert remote.fetch(there(path)).read_bytes() == b"two"


def test_a_copy_that_fails_its_checksum_is_not_kept():
    def send(cached, take):
        take(transfer.Planned({"k.co": 3}, []))
        take(transfer.FileStarted("k.co"))
        take(transfer.Chunk(b"bad"))
        take(transfer.FileEnded("1", "0" * 64))

    with pytest.raises(UnavailableError, match="damaged"):
        cache.mirror("gpu1", "/", ["k.co"], 100, send, Task())
    assert not [path for path in cache_folder("").rglob("*") if path.is_file()]


def test_the_cache_drops_the_least_recently_used_and_refuses_what_cannot_fit(remote, tmp_path):
    for name, mib in (("a", 1.5), ("b", 1.5), ("c", 1.5), ("huge", 5)):
        (tmp_path / name).write_bytes(bytes(int(mib * 2**20)))
    for name in "abac":
        remote.fetch(there(tmp_path / name))
    assert cached_files() == ["a", "c"]
    with pytest.raises(InputError, match=r"needs 5 MiB, and the cache holds 4 MiB.\nRaise remote.cache_mib"):
        remote.fetch(there(tmp_path / "huge"))


def test_a_folder_comes_as_it_is_needed(remote, tmp_path):
    (tmp_path / "waves").mkdir()
    for name in ("code.json", "waves/0.json", "waves/1.json", "empty"):
        (tmp_path / name).write_text(name * (name != "empty"))
    mirror = remote.fetch_files(there(tmp_path), ["code.json", "absent.json", "empty"])
    assert cached_files() == ["code.json", "empty"]
    (tmp_path / "code.json").unlink()
    assert remote.fetch_files(there(tmp_path), ["code.json", "waves/1.json"]) == mirror
    assert cached_files() == ["1.json", "empty"] and (mirror / "waves/1.json").read_text() == "waves/1.json"
    with pytest.raises(InputError, match="not a path inside"):
        remote.fetch_files(there(tmp_path), ["../outside"])


def test_fetches_of_one_file_at_once_all_get_it_whole(remote, tmp_path):
    (tmp_path / "k.co").write_bytes(data := os.urandom(300_000))
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda _: remote.fetch(there(tmp_path / "k.co")).read_bytes(), range(6))) == {
            data
        }


def test_a_cancelled_fetch_leaves_nothing(remote, tmp_path):
    (tmp_path / "k.co").write_bytes(bytes(3 * 2**20))
    task = Task(lambda _, fraction: fraction and task.cancel())
    with pytest.raises(CancelledError):
        remote.fetch(there(tmp_path / "k.co"), task)
    assert not [path for path in cache_folder("").rglob("*") if path.is_file() and "remote-1" in path.parts]


def test_what_is_not_a_file_is_named(remote, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, message in (("absent", "No such file"), ("pipe", "Not a regular file")):
        for read in (remote.fetch, lambda location: read_document(remote, location)):
            with pytest.raises(InputError, match=f"gpu1:{tmp_path}/{name}: {message}"):
                read(there(tmp_path / name))


def test_an_edit_is_saved_in_place_but_never_over_a_newer_one(remote, tmp_path):
    (path := tmp_path / ODD_NAME).write_bytes(b"\xef\xbb\xbfa = 1\r\n")
    path.chmod(0o750)
    saved = save_document(remote, read_document(remote, there(path)), "a = 2\n")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"\xef\xbb\xbfa = 2\r\n", 0o750)
    path.write_text("theirs")
    with pytest.raises(InputError, match="changed since it was read"):
        save_document(remote, saved, "a = 3\n")
    assert path.read_text() == "theirs" and os.listdir(tmp_path) == [ODD_NAME]


def test_a_write_that_finds_no_room_keeps_the_old_file(server, tmp_path):
    server.login("ulimit -f 8")
    (path := tmp_path / "k.py").write_text("old")
    with Bench(server.config()) as bench, pytest.raises(UnavailableError, match=r"k\.py: File too large"):
        save_document(bench, read_document(bench, there(path)), "new" * 10_000)
    assert path.read_text() == "old" and os.listdir(tmp_path) == ["k.py"]


def test_a_watch_sees_a_save_made_while_the_link_was_down(remote, sshd, tmp_path):
    (path := tmp_path / "k.py").write_text("one")
    stamps, started = take_stamps(remote, "gpu1", [str(path)]), threading.Event()
    with ThreadPoolExecutor() as pool:
        changed = pool.submit(lambda: started.set() or wait_for_change(remote, "gpu1", stamps, Task()))
        started.wait()
        sshd.wire.cut()
        path.write_text("three")
        assert changed.result() == take_stamps(remote, "local", [str(path)]) != stamps


def make_environment(folder, tilelang):
    venv.create(folder, symlinks=True)
    if tilelang:
        (next(folder.glob("lib/*/site-packages")) / "tilelang.py").touch()
    return str(folder / "bin" / "python")


@pytest.fixture
def elsewhere(tmp_path):
    """A host whose home is `tmp_path`, with a bare PATH and no Python that has TileLang."""
    bare = Path(make_environment(tmp_path / ".bare", tilelang=False)).parent
    (bare / "sh").symlink_to("/bin/sh")
    launcher = ("env", "-i", "-C", str(tmp_path), f"HOME={tmp_path}", f"PATH={bare}", "SHELL=/bin/sh")
    return Config(hosts={"box": HostSettings(launcher=launcher)})


def test_the_interpreter_is_found_in_conda_and_a_projects_own_comes_first(elsewhere, tmp_path):
    make_environment(tmp_path / "miniforge3/envs/aaa", tilelang=False)
    conda = make_environment(tmp_path / "miniforge3/envs/tl", tilelang=True)
    project = make_environment(tmp_path / "a/b/c/.venv", tilelang=True)
    with Bench(elsewhere) as bench:
        # What was only looked at must not come to be run for a script in another folder.
        assert bench.host("box").interpreter().path == conda and memory.recall("box", "found") is None
        assert bench.host("box").interpreter("~").path == conda == memory.recall("box", "found")
        assert bench.host("box").interpreter("~/a/b/c/kernels").path == project


def test_the_login_shell_is_asked_last(elsewhere, tmp_path):
    with Bench(elsewhere) as bench:
        with pytest.raises(UnavailableError, match=r"No Python with TileLang.* found on box.\nLooked in"):
            bench.host("box").interpreter()
        module = make_environment(tmp_path / "apps/python/3", tilelang=True)
        (tmp_path / ".profile").write_text(f"echo Welcome; PATH={Path(module).parent}:$PATH")
        assert bench.host("box").interpreter().path == module


def test_a_picked_interpreter_is_remembered_until_it_is_gone(elsewhere, tmp_path):
    first, second = (make_environment(tmp_path / ".virtualenvs" / name, tilelang=True) for name in "ab")
    with Bench(elsewhere) as bench:
        found = list_interpreters(bench, "box", ".")
        assert [(one.path, *one.languages) for one in found[:2]] == [
            (first, "TileLang"),
            (second, "TileLang"),
        ]
        assert found[0].version == sys.version_info[:3] and not found[-1].languages
        with pytest.raises(InputError, match="not a Python"):
            pick_interpreter(bench, "box", "/bin/true")
        pick_interpreter(bench, "box", "~/.virtualenvs/b")
    with Bench(elsewhere) as bench:
        assert bench.host("box").interpreter().path == second
        os.unlink(second)
        assert bench.host("box").interpreter("elsewhere").path == first


@pytest.mark.parametrize("stored", ["{", "[]", '{"version": 1, "hosts": {"a": 3}}'])
def test_a_damaged_memory_is_replaced(stored):
    (state_folder() / "hosts.json").write_text(stored)
    memory.remember("a", picked="/python")
    assert memory.recall("a", "picked") == "/python"


def test_a_newer_versions_memory_is_left_alone():
    (path := state_folder() / "hosts.json").write_text(stored := '{"version": 2, "machines": []}')
    memory.remember("a", picked="/python")
    assert path.read_text() == stored
