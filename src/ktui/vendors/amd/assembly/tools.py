"""The assembler and the disassembler, as reading and checking a source need them."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from ktui.hosts.host import Host
from ktui.model.assembly import SourceOptions
from ktui.model.binary import Assembled
from ktui.model.errors import UnavailableError
from ktui.model.task import Task
from ktui.vendors.amd.assembly.source.records import Source
from ktui.vendors.amd.llvm.assembler import assemble, encode_each, source_target
from ktui.vendors.amd.llvm.disassembler import Decoded, decode
from ktui.vendors.amd.processors import KNOWN_RANGE, Processor, find_processor

T = TypeVar("T")


class Tools:
    """Each method raises `UnavailableError` if no host has the tool, or if LLVM lacks the target."""

    def __init__(self, hosts: Sequence[Host]) -> None:
        """The first of `hosts` is the nearest, and the last holds the source."""
        self._hosts = hosts

    def assemble(self, source: Source, target: str, options: SourceOptions, task: Task) -> Assembled:
        text = source.texts[source.path]
        features = (options.target or source_target(text) or "").partition(":")[2]
        target_id = ":".join(filter(None, (_processor(target).llvm_name, features)))
        needs_its_folder = len(source.texts) > 1 or source.lacks_includes or ".incbin" in text

        def run(host: Host) -> Assembled:
            return assemble(
                host,
                text,
                path=source.path,
                target=target_id,
                include_folders=options.include_folders,
                defines=options.defines,
                link=False,
                task=task,
            )

        return _on_first(self._hosts[-1:] if needs_its_folder else self._hosts, run)

    def decode(self, pieces: Sequence[bytes], target: str, wave_size: int, task: Task) -> list[Decoded]:
        sized = [(piece, wave_size) for piece in pieces]
        return _on_first(self._hosts, lambda host: decode(host, _processor(target), sized, task))

    def encode(self, texts: Sequence[str], target: str, wave_size: int, task: Task) -> dict[str, bytes]:
        name = _processor(target).llvm_name
        return _on_first(self._hosts, lambda host: encode_each(host, texts, name, wave_size, task))


def _processor(target: str) -> Processor:
    if processor := find_processor(target):
        return processor
    raise UnavailableError(f"ktui has no assembler for {target}.", f"It knows {KNOWN_RANGE}.")


def _on_first(hosts: Sequence[Host], use: Callable[[Host], T]) -> T:
    missing = UnavailableError("No host was given whose tools could be used.", "Open the file on a host.")
    for host in hosts:
        try:
            return use(host)
        except UnavailableError as error:
            missing = error
    raise missing
