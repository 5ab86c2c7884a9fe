"""Assembly text to a code object."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from ktui.formats.blob import Blob
from ktui.formats.elf import Elf
from ktui.hosts.host import Host
from ktui.hosts.tools import require_tool
from ktui.model.binary import Assembled, Diagnostic
from ktui.model.errors import InputError, UnavailableError
from ktui.model.task import Task
from ktui.vendors.amd.isa.arch import PRELOAD_ENTRY
from ktui.vendors.amd.onhost import assembler as assembling
from ktui.vendors.amd.preprocessing import needs_preprocessing
from ktui.vendors.amd.processors import KNOWN_RANGE, find_processor
from ktui.vendors.amd.tools import CLANG, LLD, ZIG
from ktui.vendors.features.occupancy import round_up

VERSION_3_MARK = "// `ktui asm` writes code object version 3, as the original was. LLVM itself no longer can."
PRELOADING = "the descriptor's preloading of arguments"
"""As the user of a pin."""

_PINNED = "This distance is a plain number in:"
_PIN = re.compile(rf"\.space \((\S+)-(\S+)\) != -?\d+  // {_PINNED} (.*)")
_SLOT = 32
"""Longer than any instruction."""
_FILL = b"\xa5"
_SECONDS = 600
_SEARCHES = 100
_ABI_VERSION, _MODES = 8, 49
"""Offsets in the ELF header."""
_VERSION_4 = 2
_VERSION_3 = re.compile(r"`ktui\sasm`\swrites\scode\sobject\sversion\s3")
_TARGET = r"(gfx[0-9a-f]{1,8}(?:(?:-\d)?-generic)?(?::(?:xnack|sramecc)[+-]){0,2})"
_TARGET_DIRECTIVE = re.compile(
    rf'^([ \t]*\.amdgcn_target[ \t]+)"[^"\n]{{0,99}}?{_TARGET}[^"\n]{{0,99}}"', re.MULTILINE
)
_OTHER_TARGETS = (
    re.compile(rf"^[ \t]*amdhsa\.target:[^\n]*?{_TARGET}", re.MULTILINE),
    re.compile(rf"(?:-mcpu|--offload-arch)={_TARGET}"),
)
_SYMBOL = re.compile(r"[A-Za-z_.$][\w.$]*", re.ASCII)
_MARKER = re.compile(r'^[ \t]*print[ \t]+"[^\n]*', re.MULTILINE)
_WAVE_SIZE = re.compile(
    r"^[ \t-]*\.(?:amdhsa_wavefront_size32[ \t]+([01])|wavefront_size:[ \t]*(32|64))\b", re.MULTILINE
)
_MESSAGE = re.compile(
    r"^(.*?):(?:(\d{1,9}):(?:(\d{1,9}):)?)? (?:fatal )?(error|warning|note): (.*)$", re.MULTILINE
)
_UNDEFINED = re.compile(r"(?:[Uu]ndefined (?:\w+ ){0,3}?(?:symbol|label):?|against symbol) '?([\w.$]+)")
_OUT_OF_DATE = re.compile(
    r"invalid target ID|not a recognized processor|unknown target (?:triple|CPU)|No available targets"
    r"|unknown directive\n\s*\.amdhsa_code_object_version|unknown abi version"
)


def pin(start: str, end: str, distance: int, user: str) -> str:
    """A line that no assembler accepts once two labels lie at another distance: true is -1 bytes of space."""
    return f".space ({end}-{start}) != {distance}  // {_PINNED} {user}"


def source_target(source: str) -> str | None:
    """The target id that the text names, such as `gfx90a:xnack-`."""
    if directive := _TARGET_DIRECTIVE.search(source):
        return directive[2]
    return next((found[1] for pattern in _OTHER_TARGETS if (found := pattern.search(source))), None)


def target_flags(target: str, wave_size: int | None = None) -> list[str]:
    name, colon, features = target.partition(":")
    processor = find_processor(name)
    if processor is None:
        raise InputError(f"Unknown target {target!r}.", f"ktui knows {KNOWN_RANGE}.")
    wide = ["-mwavefrontsize64"] if processor.major >= 10 and wave_size == 64 else []
    return ["-target", "amdgcn-amd-amdhsa", f"-mcpu={name}{colon}{features}", *wide]


def _language_flags(path: str, source: str, defines: Mapping[str, int]) -> list[str]:
    for name in defines:
        if not _SYMBOL.fullmatch(name):
            raise InputError(f"{name!r} cannot be the name of a constant.")
    if needs_preprocessing(path, source):
        return ["-x", "assembler-with-cpp", *(f"-D{name}={value}" for name, value in defines.items())]
    return ["-x", "assembler", *(f"-Wa,-defsym,{name}={value}" for name, value in defines.items())]


def assemble(
    host: Host,
    source: str,
    *,
    path: str = "",
    target: str | None = None,
    wave_size: int | None = None,
    include_folders: Sequence[str] = (),
    defines: Mapping[str, int] | None = None,
    flags: Sequence[str] = (),
    link: bool = True,
    task: Task | None = None,
) -> Assembled:
    """`path` is where the source lies on the host, for its includes. `flags` go to clang.

    A fault in the source is no exception: the result then has errors and no data.
    """
    target = target or source_target(source)
    if target is None:
        raise InputError(
            f"{path or 'The source'} names no target.",
            'Add a line such as .amdgcn_target "amdgcn-amd-amdhsa--gfx942", or give the target.',
        )
    if wave_size is None and "wavefront_size" in source and (stated := _WAVE_SIZE.search(source)):
        wave_size = 64 if stated[1] == "0" or stated[2] == "64" else 32
    arguments = [*_language_flags(path, source, defines or {}), *target_flags(target, wave_size), *flags]
    # Newer LLVMs spell the triple in a way that older ones reject. Every line keeps its number.
    text = _MARKER.sub("", source) if "print" in source else source
    if directives := text.count(".amdgcn_target"):
        text = _TARGET_DIRECTIVE.sub(rf'\1"amdgcn-amd-amdhsa--{target}"', text, count=directives)
    for clang, linker in _toolchains(host, task):
        call = assembling.build(
            text.encode(errors="replace"),
            path,
            [*clang, *arguments],
            linker if link else None,
            list(include_folders),
        )
        done = host.call(call, task=task, timeout=_SECONDS)
        if done.data is not None or not _OUT_OF_DATE.search(done.output):
            break
    diagnostics = _with_pins_explained(read_diagnostics(done.output, done.path, source), source)
    if done.data is None and not any(found.severity == "error" for found in diagnostics):
        first_line = done.output.strip().partition("\n")[0]
        diagnostics.append(Diagnostic("error", first_line or "The assembler failed and printed nothing."))
    output = done.output.replace(f"{done.path}:", f"{path}:") if path else done.output
    data = done.data
    if data and _VERSION_3.search(source) and data[_ABI_VERSION] == _VERSION_4:
        data = _as_version_3(data, target)
    return Assembled(target, data, done.commands, output, tuple(diagnostics))


def encode_each(
    host: Host, texts: Sequence[str], target: str, wave_size: int, task: Task
) -> dict[str, bytes]:
    """The encoding of each instruction on its own, which is empty if the assembler refuses it."""
    lines = [line for n, text in enumerate(texts, 1) for line in (text, f".org {n * _SLOT}, {_FILL[0]}")]

    def build(lines: Sequence[str]) -> Assembled:
        text = "\n".join(lines) + "\n"
        return assemble(host, text, target=target, wave_size=wave_size, link=False, task=task)

    built = build(lines)
    if built.data is None:
        refused = {error.line for error in built.errors}
        built = build([line for number, line in enumerate(lines, 1) if number not in refused])
    elf = Elf(Blob.of(built.data or b""))
    code = elf.content(section) if (section := elf.section(".text")) else b""
    slots = (code[n * _SLOT : (n + 1) * _SLOT] for n in range(len(texts)))
    return {
        text: slot[: round_up(len(slot.rstrip(_FILL)), 4)] for text, slot in zip(texts, slots, strict=True)
    }


def _with_pins_explained(diagnostics: list[Diagnostic], source: str) -> list[Diagnostic]:
    """The first broken pin stands for all of them."""
    if not diagnostics or _PINNED not in source:
        return diagnostics
    lines, kept, broken = source.split("\n"), [], []
    for found in diagnostics:
        if match := _PIN.match("".join(lines[(found.line or 0) - 1 : found.line or 0])):
            message = (
                f"the code between {match[2]} and {match[1]} changed its length, but `{match[3]}` reaches "
                "across it by a number that ktui could not turn into a label. Keep the length, or correct "
                "that number and delete this line"
            )
            if match[3] == PRELOADING:
                message = (
                    f"{match[1]} must lie {PRELOAD_ENTRY} bytes after {match[2]}, since the hardware starts "
                    "there when it preloads the arguments. Keep the length of the code before it"
                )
            broken.append(Diagnostic("error", message, found.line))
        else:
            kept.append(found)
    return kept + broken[:1]


def link_alone(host: Host, data: bytes, task: Task) -> bytes:
    """One unlinked object, on its own."""
    for _, linker in _toolchains(host, task):
        done = host.call(assembling.link(data, linker), task=task, timeout=_SECONDS)
        if done.data is not None:
            return done.data
    reason = done.output.strip().partition("\n")[0].rpartition("error: ")[2]
    raise InputError(
        f"This object is not linked yet, and does not link on its own: {reason}",
        "Run `ld.lld -shared` on it and the objects that it needs, and export the result.",
    )


def _as_version_3(data: bytes, target: str) -> bytes:
    """Version 4 changed nothing else that the source does not spell out."""
    modes = (":xnack+" in target) | (":sramecc+" in target) << 1
    return data[:_ABI_VERSION] + b"\1" + data[_ABI_VERSION + 1 : _MODES] + bytes([modes]) + data[_MODES + 1 :]


def _toolchains(host: Host, task: Task | None) -> Iterator[tuple[list[str], list[str]]]:
    """At least one pair of clang and linker. Zig's follows the host's own, which may be too old."""
    missing = None
    try:
        own = [require_tool(host, CLANG, task)], [require_tool(host, LLD, task)]
    except UnavailableError as error:
        missing = error
    else:
        yield own
    try:
        zig = require_tool(host, ZIG, task)
    except UnavailableError as error:
        if missing:
            raise UnavailableError(
                f"No AMDGPU assembler and linker are there: {missing.cause}",
                "Run `pip install 'ktui-workbench[asm]'`, or install clang and lld from LLVM 22 or ROCm.",
                (*missing.looked_in, *error.looked_in),
            ) from error
    else:
        yield [zig, "clang"], [zig, "ld.lld"]


def read_diagnostics(output: str, path: str, source: str) -> list[Diagnostic]:
    found: list[Diagnostic] = []

    @cache
    def line_with(pattern: str) -> int | None:
        """Each search reads the whole source, and a source can have an error on every line."""
        if line_with.cache_info().misses > _SEARCHES:
            return None
        match = re.search(pattern, source, re.MULTILINE)
        return source.count("\n", 0, match.start()) + 1 if match else None

    for file, line, column, severity, message in _MESSAGE.findall(output):
        here = file == path and bool(line)
        if severity == "note":
            # The last of these notes is the outermost use.
            if here and found and message.startswith("while in macro instantiation"):
                found[-1] = Diagnostic(found[-1].severity, found[-1].message, int(line), int(column or 1))
        elif here:
            found.append(Diagnostic(severity, message, int(line), int(column or 1)))
        elif line and not file.startswith("<"):
            name = re.escape(file.rpartition("/")[2][:255])
            including = line_with(rf'include[ \t]*["<][^\n]{{0,4096}}{name}')
            found.append(Diagnostic(severity, f"{file}:{line}: {message}", including))
        else:
            # The linker, and the assembler at its very end, name a symbol but no line.
            symbol = _UNDEFINED.search(message)
            used = symbol and line_with(rf"^[ \t]*[^/;#\s][^/;\n]*[ \t,(]{re.escape(symbol[1])}(?![\w.$])")
            found.append(Diagnostic(severity, message, used))
    return found
