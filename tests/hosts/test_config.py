import codecs
import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktui.config import load_config, toml
from ktui.config.checking import Mistake, build
from ktui.config.hosts import host_settings
from ktui.model.errors import InputError

EXAMPLE = """\
version = 1
theme = "light"  # [not a table]
python = "~/here/bin/python"
target = "sm_80"

[debug]
startup_commands = [
    "set pagination off",  # ]
    '''two
lines = 1''',
]
timeout_seconds = 3

[tools]
ld.lld = "/opt/ld.lld"

[keys]
quit = "Q"

[hosts.gpu1]
device = 1
python = "/there/python"
env = { OMP_NUM_THREADS = 4 }

[hosts."box.1"]
launcher = "docker exec -i 'my box'"
"""


def test_each_value_has_its_origin(ktui, write_config, monkeypatch):
    path = write_config(EXAMPLE)
    monkeypatch.setenv("KTUI_TARGET", "gfx942")
    monkeypatch.setenv("KTUI_PYTHON", "/from/variable")
    monkeypatch.setenv("KTUI_RUN_LAUNCH_LIMIT", "7")
    record = ktui("config", "--python", "/from/flag", "--json").json
    found = {one["key"]: (one["value"], one["origin"], one["place"]) for one in record["settings"]}
    assert record["file"] == str(path)
    assert found["python"] == ("/from/flag", "flag", "--python")
    assert found["target"] == ("gfx942", "environment", "KTUI_TARGET")
    assert found["run.launch_limit"] == (7, "environment", "KTUI_RUN_LAUNCH_LIMIT")
    assert found["debug.timeout_seconds"] == (3.0, "file", f"{path}:12")
    assert found['tools."ld.lld"'] == ("/opt/ld.lld", "file", f"{path}:15")
    assert found["keys.quit"] == (["Q"], "file", f"{path}:18")
    assert found["hosts.gpu1.env.OMP_NUM_THREADS"] == ("(hidden)", "file", f"{path}:23")
    assert found["host"] == ("local", "default", None)
    assert ["theme", "config.toml:2", '"light"'] in map(str.split, ktui("config").stdout.splitlines())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('\nthem = "dark"', ":2: them: There is no such setting.\nDid you mean theme?"),
        ("[hosts.a]\n\n[hosts.b]\npyton = 'x'", ":4: hosts.b.pyton: There is no such setting."),
        ("[run]\nlaunch_limit = 'many'", ":2: run.launch_limit: Expected a whole number, not 'many'."),
        ("[run]\nlaunch_limit = true", ":2: run.launch_limit: Expected a whole number, not true."),
        ("run.time_limit_seconds = nan", ":1: run.time_limit_seconds: It must be above zero."),
        ("[hosts.a]\npython = /usr/bin/python", ":2: hosts.a.python: Invalid value.\nText needs quotes."),
        ("theme = 'a'\ntheme = 'b'\n", ":2: theme: Cannot overwrite a value.\nThe key is set twice."),
        ("\n[debug]\nargs = [\n'a',\n", ":3: debug.args: Invalid value."),
        ("\n\n[hosts\n", ":3: [hosts: Expected ']'"),
        ("theme = “dark”", ":1: theme: '“' is not TOML."),
        ("ssh = 'ssh\xa0-C'", ":1: ssh: It holds a no-break space"),
        ("\ntheme = 'drak'", ":2: theme: Unknown theme 'drak'."),
        ("target = 'sm_9'", ":1: target: Unknown target 'sm_9'."),
        ("[keys]\nqiut = 'Q'", ":2: keys.qiut: there is no such action."),
        ("[[hosts]]\nname = 'a'", ":1: hosts: Expected a table, not a list."),
        ("[hosts.a]\nlauncher = ['srun', 4]", ":2: hosts.a.launcher: Expected text in quotes, not 4."),
        ("[hosts.a]\nlauncher = 'sh \"x'", ":2: hosts.a.launcher: No closing quotation."),
        ("[hosts.a]\nssh = '-oops'", ":2: hosts.a.ssh: The host name '-oops' starts with a dash"),
        ("[hosts.local]\nlauncher = 'srun'", ":2: hosts.local.launcher: local is this machine itself."),
        ("[tools]\nld.lld = 1", ':2: tools."ld.lld": Expected text in quotes, not 1.'),
        ("new_key = 1\nversion = 2", ":2: version: The file is of version 2"),
        ("theme = " + "[" * 5000, ":1: This nests deeper than the limit"),
        ("tools" + ".a" * 5000 + " = 1", ":1: This nests deeper than the limit"),
        ("#" * 300_000, " is larger than the limit"),
    ],
    ids=lambda text: text[:24],
)
def test_a_mistake_names_the_file_line_and_key(ktui, write_config, text, expected):
    path = write_config(text)
    outcome = ktui("config")
    assert outcome.status == 2
    assert f"{path}{expected}" in outcome.stderr


def test_a_bad_variable_or_flag_is_named(ktui, monkeypatch):
    assert "--host: The host name '-x' starts with a dash" in ktui("config", "--host=-x").stderr
    monkeypatch.setenv("KTUI_REMOTE_CACHE_MIB", "lots")
    assert "KTUI_REMOTE_CACHE_MIB: Expected a whole number, not 'lots'." in ktui("config").stderr


@pytest.mark.parametrize(
    "save",
    [lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(), lambda text: text.encode("utf-16")],
)
def test_files_as_editors_save_them(write_config, save):
    write_config(EXAMPLE)
    plain = load_config()
    write_config(save(EXAMPLE))
    assert (load_config(), load_config().origins) == (plain, plain.origins)


def test_only_the_users_own_file_is_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("config.toml", "ktui.toml", ".ktui.toml"):
        (tmp_path / name).write_text("python = './project-program'")
    assert load_config().python is None
    monkeypatch.setenv("KTUI_CONFIG", "ktui.toml")
    assert load_config().python == "./project-program"
    monkeypatch.setenv("KTUI_CONFIG", "missing.toml")
    with pytest.raises(InputError, match=r"missing\.toml"):
        load_config()


def test_general_settings_reach_only_the_hosts_that_they_describe(write_config):
    def pythons(**flags):
        return [host_settings(load_config(**flags), name).python for name in ("local", "gpu1", "other")]

    write_config(EXAMPLE)
    assert pythons() == ["~/here/bin/python", "/there/python", None]
    assert pythons(python="/flag") == ["/flag"] * 3
    assert pythons(python="/flag", host="gpu1")[1:] == ["/flag", None]
    gpu1, box = (host_settings(load_config(), name) for name in ("gpu1", "box.1"))
    assert (gpu1.ssh, gpu1.device, gpu1.tools, box.ssh) == ("gpu1", "1", {}, None)


@given(
    st.lists(st.tuples(st.text("ab.#[\"' =", min_size=1), st.text("x\n\"'[]#\\")), unique_by=lambda p: p[0])
)
def test_lines_are_right_whatever_the_values_hold(pairs):
    text, expected = "[t]\n", {("t",): 1}
    for key, value in pairs:
        expected["t", key] = text.count("\n") + 1
        spread = json.dumps(value.replace("\\", "")).replace("\\n", "\n")
        text += f'{json.dumps(key)} = [ # \'"[\n  ""{spread}"", {json.dumps(value)}\n]\n'
    assert toml.parse(text, "f")[1] == expected


@given(st.integers(0, len(EXAMPLE)), st.integers(0, 12), st.text("[]{}\"'.=,#\n\\ a1\0é", max_size=4))
def test_any_slip_is_read_or_refused_with_its_line(start, length, typed):
    with contextlib.suppress(InputError):
        document, lines = toml.parse(EXAMPLE[:start] + typed + EXAMPLE[start + length :], "f")
        try:
            assert build(document).version == 1
        except Mistake as mistake:
            assert mistake.key[:1] in lines
