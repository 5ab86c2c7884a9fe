"""Turns what the user typed into the file to run, and the way to run it."""

import difflib
import os
from dataclasses import replace

from ktui.model.errors import InputError
from ktui.model.location import LOCAL, Location
from ktui.model.script import Script
from ktui.model.subject import MODULE_PREFIX, TEST_SEPARATOR, Entry
from ktui.workbench.bench import Bench


def locate_subject(bench: Bench, text: str, within: Location | None = None) -> Script:
    """Reads `PATH`, `FILE::TEST[PARAM]` or `-m MODULE`. It runs none of the user's code.

    A module is looked for in the current folder and then among the installed packages, or only `within`.
    """
    if text.startswith(MODULE_PREFIX):
        name = text.removeprefix(MODULE_PREFIX).strip()
        return Script(_locate_module(bench, name, within), entry=Entry(module=name))
    file, separator, test = text.partition(TEST_SEPARATOR)
    if not (file and separator) or os.path.lexists(text):
        return Script(bench.locate(text))
    return Script(bench.locate(file), entry=Entry(tests=(test,) if test else ()))


def with_subject(script: Script, subject: Script) -> Script:
    """Returns the options of `script` applied to another subject."""
    return replace(script, location=subject.location, entry=subject.entry)


def _locate_module(bench: Bench, name: str, within: Location | None) -> Location:
    # Imported late, to keep them off the path to the first frame.
    from ktui.hosts.job import Runtime
    from ktui.worker.jobs import entries

    if name.endswith(".py") or not all(part.replace("-", "_").isidentifier() for part in name.split(".")):
        raise InputError(f"{name!r} is not the name of a module.", "-m takes a name such as mylib.bench.")
    folder = within or Location(os.getcwd())
    host = folder.host
    if host == LOCAL:
        found = entries.find_module(name, entries.import_roots(folder.path))
    else:
        found = bench.host(host).call(entries.find_module_there(name, folder.path, False))
    neighbours = found.neighbours
    if not (found.path or within):
        there = bench.host()
        python = there.interpreter(folder.path if there.is_local else ".").path
        search = entries.find_module_there(name, folder.path if there.is_local else ".", True)
        host, found = there.name, there.call(search, runtime=Runtime(python))
    if found.path and found.path.endswith(".py"):
        return bench.locate(str(Location(found.path, host))) if within else Location(found.path, host)
    neighbours += found.neighbours
    if any(known.rpartition(".")[0] == name for known in neighbours):
        inner = ", ".join(sorted(set(neighbours))[:5])
        raise InputError(f"{name} is a package with no __main__.py.", f"Name one of its modules: {inner}.")
    near = difflib.get_close_matches(name, set(neighbours))
    next_step = f"Did you mean {' or '.join(near)}?" if near else "Start ktui in the folder that holds it."
    raise InputError(f"There is no Python module {name} in {folder} or among those installed.", next_step)
