"""Assembly text to a code object."""

import re
from collections.abc import Iterator, Sequence

from ktui.hosts.host import Host
from ktui.hosts.tools import require_tool
from ktui.model.binary import Assembled, Diagnostic
from ktui.model.errors import InputError, UnavailableError
from ktui.model.task import Task
from ktui.vendors.amd.processors import KNOWN_RANGE, find_processor
from ktui.vendors.amd.tools import CLANG, LLD, ZIG

_SECONDS = 600
_TARGET = r"(gfx[0-9a-f]+(?:(?:-\d)?-generic)?(?::(?:xnack|sramecc)[+-])*)"
_TARGET_DIRECTIVE = re.compile(rf'^([ \t]*\.amdgcn_target[ \t]+)"[^"\n]*?{_TARGET}[^"\n]*"', re.MULTILINE)
_OTHER_TARGETS = (
    re.compile(rf"^[ \t]*amdhsa\.target:[^\n]*?{_TARGET}", re.MULTILINE),
    re.compile(rf"(?:-mcpu|--offload-arch)={_TARGET}"),
)
_MARKER = re.compile(r'^[ \t]*print[ \t]+"[^\n]*', re.MULTILINE)
_PREPROCESSED = re.compile(
    r'^[ \t]*#[ \t]*(?:include[ \t]*["<]|define[ \t]+\w|ifn?def[ \t]+\w)', re.MULTILINE
)
_WAVE_SIZE = re.compile(
    r"^[ \t-]*\.(?:amdhsa_wavefront_size32[ \t]+([01])|wavefront_size:[ \t]*(32|64))\b", re.MULTILINE
)
_MESSAGE = re.compile(r"^(.*?):(?:(\d+):(?:(\d+):)?)? (?:fatal )?(error|warning|note): (.*)$", re.MULTILINE)
_UNDEFINED = re.compile(r"(?:[Uu]ndefined (?:\w+ )*?(?:symbol|label):?|against symbol) '?([\w.$]+)")
_OUT_OF_DATE = re.compile(
    r"invalid target ID|not a recognized processor|unknown target (?:triple|CPU)|No available targets"
    r"|unknown directive\n\s*\.amdhsa_code_object_version|unknown abi version"
)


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


def assemble(
    host: Host,
    source: str,
    *,
    path: str = "",
    target: str | None = None,
    wave_size: int | None = None,
    include_folders: Sequence[str] = (),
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
    if wave_size is None and (stated := _WAVE_SIZE.search(source)):
        wave_size = 64 if stated[1] == "0" or stated[2] == "64" else 32
    language = "assembler-with-cpp" if _PREPROCESSED.search(source) else "assembler"
    arguments = ["-x", language, *target_flags(target, wave_size), *flags]
    # Newer LLVMs spell the triple in a way that older ones reject. Every line keeps its number.
    text = _TARGET_DIRECTIVE.sub(rf'\1"amdgcn-amd-amdhsa--{target}"', _MARKER.sub("", source))
    for clang, linker in _toolchains(host, task):
        params = {"source": text.encode(errors="replace"), "path": path, "clang": [*clang, *arguments]}
        job = "ktui.vendors.amd.onhost.assembler:build"
        places = {"linker": linker if link else None, "include_folders": list(include_folders)}
        done = host.call(job, {**params, **places}, task=task, timeout=_SECONDS)
        if done["data"] is not None or not _OUT_OF_DATE.search(done["output"]):
            break
    diagnostics = _diagnostics(done["output"], done["path"], source)
    if done["data"] is None and not any(found.severity == "error" for found in diagnostics):
        first_line = done["output"].strip().partition("\n")[0]
        diagnostics.append(Diagnostic("error", first_line or "The assembler failed and printed nothing."))
    output = done["output"].replace(f"{done['path']}:", f"{path}:") if path else done["output"]
    return Assembled(target, done["data"], tuple(map(tuple, done["commands"])), output, tuple(diagnostics))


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


def _diagnostics(output: str, path: str, source: str) -> list[Diagnostic]:
    found: list[Diagnostic] = []
    for file, line, column, severity, message in _MESSAGE.findall(output):
        here = file == path and bool(line)
        if severity == "note":
            # The last of these notes is the outermost use.
            if here and found and message.startswith("while in macro instantiation"):
                found[-1] = Diagnostic(found[-1].severity, found[-1].message, int(line), int(column or 1))
        elif here:
            found.append(Diagnostic(severity, message, int(line), int(column or 1)))
        elif line and not file.startswith("<"):
            including = _line_with(source, rf'include[ \t]*["<][^\n]*{re.escape(file.rpartition("/")[2])}')
            found.append(Diagnostic(severity, f"{file}:{line}: {message}", including))
        else:
            # The linker, and the assembler at its very end, name a symbol but no line.
            symbol = _UNDEFINED.search(message)
            used = symbol and _line_with(
                source, rf"^[ \t]*[^/;#\s][^/;\n]*[\s,(]{re.escape(symbol[1])}(?![\w.$])"
            )
            found.append(Diagnostic(severity, message, used))
    return found


def _line_with(source: str, pattern: str) -> int | None:
    match = re.search(pattern, source, re.MULTILINE)
    return source.count("\n", 0, match.start()) + 1 if match else None
