"""The code behind a raw trace, disassembled a function at a time as the decoder asks for it."""

import posixpath
import re

import numpy as np

from ktui.formats.blob import Blob
from ktui.formats.elf import Elf
from ktui.model.binary import Function, Listing
from ktui.model.errors import CancelledError, KtuiError
from ktui.model.timeline import Array, Site
from ktui.vendors.amd.binary.code_object import AmdCodeObject
from ktui.vendors.amd.traces.sites import listing_sites
from ktui.vendors.features.traces import TraceRequest
from ktui.worker.jobs.files import probe

_NUMBERED = re.compile(r"code_object_id_(\d{1,18})\.out$", re.IGNORECASE)
_BY_PLACE = re.compile(r"offset.\w+.size.\w+\.out$", re.IGNORECASE)
_FILE_LIMIT = 50_000
_PAGE = 4096


class CodeObjects:
    def __init__(self, request: TraceRequest) -> None:
        self._request = request
        folder = request.options.code_objects or request.part.folder
        found = request.host.call(probe(folder, _FILE_LIMIT, depth=2), task=request.task)
        self._folder = found.path
        # Several processes may have written here, each numbering its objects from 1.
        process = request.part.files[0].partition("_")[0] + "_"
        names = sorted(found.entries, key=lambda name: name.startswith(process))
        self._numbered = {int(match[1]): name for name in names if (match := _NUMBERED.search(name))}
        self._unnumbered = [name for name in names if _BY_PLACE.search(name)]
        self.paths = [
            posixpath.join(self._folder, name) for name in (*self._numbered.values(), *self._unnumbered)
        ]
        self.notes: list[str] = []
        self._opened: dict[str, AmdCodeObject | None] = {}
        self._loads: dict[int, list[tuple[AmdCodeObject, int]]] = {}
        """By id, the objects with the address that each was loaded at."""
        self._listings: dict[tuple[int, int], tuple[Listing, int]] = {}
        self._places: dict[tuple[int, int], int] = {}

    def around(self, code_object: int, address: int) -> list[tuple[int, int, str]]:
        """The address, size and text of each instruction in the function that holds an address."""
        try:
            found = self._function(code_object, address)
            if found is None:
                return []
            code, function, base = found
            key, task = (code_object, base + function.address), self._request.task
            if key not in self._listings:
                listing = code.disassemble(self._request.host, [function], task)[0]
                self._listings[key] = (code.with_source_lines(listing, task), base)
        except CancelledError:
            raise
        except KtuiError as error:
            self._note(error.cause)
            return []
        return [(base + one.address, one.size, one.text) for one in self._listings[key][0].instructions]

    def number(self, code_objects: Array, addresses: Array) -> Array:
        """A small number for each place. `listing` tells their rows, once every function is known."""
        numbers = np.zeros(len(addresses), np.int32)
        for code_object in np.unique(code_objects).tolist():
            inside = code_objects == code_object
            distinct, which = np.unique(addresses[inside], return_inverse=True)
            known = [
                self._places.setdefault((code_object, at), len(self._places)) for at in distinct.tolist()
            ]
            numbers[inside] = np.array(known)[which]
        return numbers

    def listing(self) -> tuple[list[Site], Array]:
        """The sites, and the row of each `number`: one past the last if there is no code for it."""
        sites: list[Site] = []
        rows: dict[tuple[int, int], int] = {}
        for (code_object, _), (listing, base) in sorted(self._listings.items(), key=lambda item: item[0]):
            for site in listing_sites(listing):
                if not site.heading and site.address is not None:
                    rows[code_object, base + site.address] = len(sites)
                sites.append(site)
        if not self.paths:
            self._note(
                f"There is no code object (.out) in {self._folder}. Name their folder to see instructions."
            )
        return sites, np.array([rows.get(place, len(sites)) for place in self._places], np.int32)

    def _function(self, number: int, address: int) -> tuple[AmdCodeObject, Function, int] | None:
        if number in self._numbered and number not in self._loads:
            named = self._open(self._numbered[number])
            self._loads[number] = [(named, 0)] if named else []
        for code, base in self._loads.get(number, ()):
            for function in code.functions:
                if 0 <= address - base - function.address < function.size:
                    return code, function, base
        return None if number in self._numbered or not address else self._guess(number, address)

    def _guess(self, number: int, address: int) -> tuple[AmdCodeObject, Function, int] | None:
        """Older names carry no id. A wave begins at a kernel's entry, and objects load at whole pages."""
        fitting = [
            (code, kernel, address - kernel.address)
            for code in filter(None, map(self._open, self._unnumbered))
            for kernel in code.kernels
            if (kernel.address == address if number else (address - kernel.address) % _PAGE == 0)
        ]
        prefix = self._request.part.files[0]
        fitting = [match for match in fitting if prefix.startswith(f"{match[1].name}.kd")] or fitting
        if len(fitting) > 1:
            self._note("Several code objects fit the trace. Name a folder that holds only the right one.")
        if len(fitting) != 1:
            return None
        self._note("The code object has no id in its name, so it was matched by its kernel's address.")
        self._loads.setdefault(number, []).append((fitting[0][0], fitting[0][2]))
        return fitting[0]

    def _open(self, name: str) -> AmdCodeObject | None:
        if name not in self._opened:
            self._opened[name] = None
            try:
                self._opened[name] = AmdCodeObject(
                    Elf(Blob.open(self._request.fetch(self._folder, [name]) / name))
                )
            except CancelledError:
                raise
            except KtuiError as error:
                self._note(f"{name}: {error.cause}")
        return self._opened[name]

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
