"""What a source says about how its kernels start: registers, arguments and sizes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from ktui.model.assembly import Dimensions
from ktui.vendors.amd.assembly.source.records import Source
from ktui.vendors.amd.binary.descriptor import EXTRA_SGPRS, SIZE, Descriptor, vgpr_step
from ktui.vendors.amd.isa import Arch
from ktui.vendors.amd.processors import find_processor
from ktui.vendors.features.occupancy import round_up

METADATA_LIMIT = 16 * 2**20
WORKGROUP_LIMIT = 1024
"""Threads. Compilers also state it as the maximum when they were told nothing."""
_YAML_NESTING_LIMIT = 200
_WIDEST_VGPR_STEP = 16
_SGPR_STEP, _VCC_REGISTERS = 16, 2
_DEFAULT_WORKGROUP = (256, 1, 1)

_USER_REGISTERS = (
    ("private_segment_buffer", 4),
    ("dispatch_ptr", 2),
    ("queue_ptr", 2),
    ("kernarg_segment_ptr", 2),
    ("dispatch_id", 2),
    ("flat_scratch_init", 2),
    ("private_segment_size", 1),
)
_OLD_PREFIXES = {
    "enable_sgpr_workgroup": "system_sgpr_workgroup",
    "enable_sgpr_": "user_sgpr_",
    "enable_vgpr_": "system_vgpr_",
    "workgroup_group_segment_byte_size": "group_segment_fixed_size",
}
_SIZE_NAMES = {
    "workgroup": r"(?:work_?group|wg|block)(?:[_ ]?(?:size|dims?))",
    "grid": r"(?:grid(?:[_ ]?(?:size|dims?))?|num_(?:work_?groups|wgs?|blocks))",
}
_SIZE = r"\s*[=:]\s*[(\[]?\s*([0-9]{1,10})(?:\s*[,x×]\s*([0-9]{1,10}))?(?:\s*[,x×]\s*([0-9]{1,10}))?(?!\d)"
_SETTINGS_COMMENT = re.compile(r"(?://|;|#)[ \t]*ktui:(.*)")
_SETTING = re.compile(r"(?<![\w.@+])([\w.@+]+)=(-?(?:0x[0-9a-fA-F]{1,16}|[1-9][0-9]{0,19}|0))(?![\w,])")
_LEADING_COMMENT_CHARACTERS = 8192


@dataclass(frozen=True)
class Argument:
    name: str
    offset: int
    size: int
    kind: str
    """The metadata's `.value_kind`."""


@dataclass(frozen=True)
class Launch:
    wave_size: int
    is_kernel: bool
    """False for a function, whose registers hold its caller's values."""
    registers: Mapping[str, int]
    """The first SGPR of each value that the wave is handed."""
    preloaded: range
    """The dwords of the arguments that follow `registers["preload"]`."""
    lds_bytes: int | None
    arguments: tuple[Argument, ...]
    workgroup_size: Dimensions
    grid: Dimensions
    origins: Mapping[str, str]
    """Where `workgroup` and `grid` came from."""
    cluster: Dimensions = (1, 1, 1)
    values: Mapping[str, int] = field(default_factory=dict)
    """Of arguments, from a `ktui:` comment."""
    allocated: Mapping[str, int] = field(default_factory=dict)
    """How many `v`, `a` and `s` registers the descriptor gives a wave, where it limits them."""
    thread_axes: int | None = None
    """How many of the thread's ids the descriptor asks for."""
    states_shape: bool = False
    """`workgroup_size` was given along each axis, and not only as a count of threads."""
    states_size: bool = False
    """Its count of threads is more than a default."""
    has_dynamic_lds: bool = False
    """The metadata shows that the launch adds LDS."""
    dynamic_bytes: int | None = None
    """How much it adds, from a `ktui:` comment."""
    vgprs: int | None = None
    """With any AGPRs of the same file, before the hardware rounds them up."""
    has_scratch: bool = False
    spills_sgprs: bool = False

    def added_lds(self, given: int | None) -> int | None:
        """The bytes that the launch adds, if the user or the source says so."""
        return self.dynamic_bytes if given is None else given

    @property
    def states_grid(self) -> bool:
        return self.origins["grid"] != "a default"

    @property
    def is_fragment(self) -> bool:
        """Whether it has no descriptor, and nothing else tells how many waves run it."""
        return self.thread_axes is None and not self.states_size


class Launches:
    def __init__(self, source: Source, arch: Arch) -> None:
        self._arch = arch
        self._descriptors = {name: _modern(settings) for name, settings in source.descriptors.items()}
        for label, data in source.data.items():
            self._descriptors[label.removesuffix(".kd")] = _decode(bytes(data), arch)
        self._metadata = _kernel_metadata(source.metadata)
        self._functions = source.functions
        text = source.texts[source.path]
        comments = " ".join(_SETTINGS_COMMENT.findall(text)) if "ktui:" in text else ""
        self._stated = _stated_sizes(source, comments)
        settings = _SETTING.findall(comments)
        self._values = {name: int(value, 0) for name, value in settings if name not in _SIZE_NAMES}
        dynamic_bytes = self._values.pop("dynamic_shared", None)
        self._dynamic_bytes = dynamic_bytes and max(0, dynamic_bytes)
        self.by_name = dict.fromkeys((*self._descriptors, *self._metadata))

    def of(self, name: str) -> Launch:
        metadata = self._metadata.get(name, {})
        bare = {"user_sgpr_kernarg_segment_ptr": 1, "system_sgpr_workgroup_id_y": 1}
        settings = self._descriptors.get(name, bare | {"system_sgpr_workgroup_id_z": 1})
        wave32 = settings.get("wavefront_size32", metadata.get(".wavefront_size", 32) == 32)
        sizes = {"workgroup": (_DEFAULT_WORKGROUP, "a default"), "grid": ((1, 1, 1), "a default")}
        for kind, key in (
            ("workgroup", ".max_flat_workgroup_size"),
            ("workgroup", ".reqd_workgroup_size"),
            ("grid", ".max_num_workgroups"),
        ):
            stated = metadata.get(key) or [metadata.get(f"{key}_{axis}") for axis in "xyz"]
            if size := _dimensions(stated):
                sizes[kind] = (size, key)
        room = self._room(metadata.get(".vgpr_count"))
        if sizes["workgroup"][1] == ".max_flat_workgroup_size" and sizes["workgroup"][0][0] > room:
            sizes["workgroup"] = ((room, 1, 1), "what its VGPRs leave room for")
        for kind, (size, origin) in self._stated.items():
            if sizes[kind][1] != ".reqd_workgroup_size" or origin == "a ktui: comment":
                sizes[kind] = (size, origin)
        first = settings.get("user_sgpr_kernarg_preload_offset", 0)
        (size, origin), arguments = sizes["workgroup"], _arguments(metadata.get(".args"))
        wave_size = 32 if self._arch.is_gfx125x or (self._arch.major >= 10 and wave32) else 64
        is_described = name in self._descriptors
        return Launch(
            wave_size=wave_size,
            is_kernel=name in self.by_name or not self.by_name or name not in self._functions,
            registers=_entry_registers(settings),
            preloaded=range(first, first + min(32, settings.get("user_sgpr_kernarg_preload_length", 0))),
            lds_bytes=settings.get("group_segment_fixed_size"),
            arguments=arguments,
            workgroup_size=size,
            grid=sizes["grid"][0],
            origins={kind: origin for kind, (_, origin) in sizes.items()},
            cluster=_dimensions(metadata.get(".cluster_dims")) or (1, 1, 1),
            values=self._values,
            allocated=_allocated(settings, self._arch, wave_size),
            thread_axes=settings.get("system_vgpr_workitem_id", 0) + 1 if is_described else None,
            states_shape=origin in (".reqd_workgroup_size", "a ktui: comment") or size[1:] != (1, 1),
            states_size=origin != "a default"
            and (origin, size[0]) != (".max_flat_workgroup_size", WORKGROUP_LIMIT),
            vgprs=_vgprs(settings.get("next_free_vgpr"), metadata.get(".vgpr_count")),
            has_scratch=bool(settings.get("private_segment_fixed_size")),
            spills_sgprs=bool(metadata.get(".sgpr_spill_count")),
            dynamic_bytes=self._dynamic_bytes,
            has_dynamic_lds=any("dynamic" in argument.kind for argument in arguments),
        )

    def _room(self, vgprs: object) -> int:
        """The most threads that fit the four SIMDs of a CDNA compute unit."""
        if not isinstance(vgprs, int) or vgprs <= 0 or (self._arch.major > 9 and not self._arch.is_gfx125x):
            return 2**31
        registers = 1024 if self._arch.is_gfx125x else 512
        return max(1, registers // vgprs) * 4 * self._arch.default_wave_size


def _vgprs(described: int | None, stated: object) -> int | None:
    """The metadata has the exact count, unless the descriptor allocates far more."""
    is_close = isinstance(stated, int) and (
        described is None or described - _WIDEST_VGPR_STEP < stated <= described
    )
    count = stated if is_close else described
    return count if isinstance(count, int) and 0 < count <= 1024 else None


def _allocated(settings: Mapping[str, int], arch: Arch, wave_size: int) -> dict[str, int]:
    """The hardware hands registers out in steps, so a few past the stated count are there too."""
    allocated, processor = {}, find_processor(arch.name)
    if processor and "next_free_vgpr" in settings:
        total = round_up(max(1, settings["next_free_vgpr"]), vgpr_step(processor, wave_size))
        allocated["v"] = total
        if processor.unified_registers and "accum_offset" in settings:
            allocated["a"] = total - settings["accum_offset"]
        elif arch.name == "gfx908":
            allocated["a"] = total
    if arch.major < 10 and "next_free_sgpr" in settings:
        allocated["s"] = round_up(settings["next_free_sgpr"] + EXTRA_SGPRS, _SGPR_STEP) - _VCC_REGISTERS
    return {prefix: max(0, min(count, 1024)) for prefix, count in allocated.items()}


def _entry_registers(settings: Mapping[str, int]) -> dict[str, int]:
    registers, free = {}, 0
    for name, size in _USER_REGISTERS:
        if settings.get(f"user_sgpr_{name}"):
            registers[name], free = free, free + size
    registers["preload"] = free
    free = max(free + settings.get("user_sgpr_kernarg_preload_length", 0), settings.get("user_sgpr_count", 0))
    for axis in "xyz":
        if settings.get(f"system_sgpr_workgroup_id_{axis}", axis == "x"):
            registers[f"workgroup_{axis}"], free = free, free + 1
    if "private_segment_buffer" in registers and settings.get("system_sgpr_private_segment_wavefront_offset"):
        registers["private_segment_offset"] = free + bool(settings.get("system_sgpr_workgroup_info"))
    return registers


def _modern(settings: Mapping[str, int]) -> dict[str, int]:
    """Code object v2 has other names for the same settings."""
    renamed = {}
    for name, value in settings.items():
        old = next((old for old in _OLD_PREFIXES if name.startswith(old)), "")
        renamed[_OLD_PREFIXES.get(old, "") + name[len(old) :]] = value
    return renamed


def _decode(data: bytes, arch: Arch) -> dict[str, int]:
    """A descriptor that the source spells as bytes."""
    processor = find_processor(arch.name)
    return Descriptor(data.ljust(SIZE, b"\0")[:SIZE], processor, 0, 0).directives() if processor else {}


def _kernel_metadata(text: str) -> dict[str, Mapping[str, Any]]:
    """Metadata that cannot be read is left to the assembler to report."""
    if not text or len(text) > METADATA_LIMIT:
        return {}
    text = text.replace(": !str ", ": !!str ")
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        depth = 0
        for event in yaml.parse(text, loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _YAML_NESTING_LIMIT or isinstance(event, yaml.AliasEvent):
                return {}
        document = yaml.load(text, loader)
    except (yaml.YAMLError, ValueError, LookupError, AttributeError):
        # PyYAML lets the others escape when a value does not fit its tag.
        return {}
    kernels = document.get("amdhsa.kernels") if isinstance(document, dict) else None
    return {
        str(kernel.get(".symbol", kernel.get(".name"))).removesuffix(".kd"): kernel
        for kernel in (kernels if isinstance(kernels, list) else ())
        if isinstance(kernel, dict)
    }


def _arguments(listed: object) -> tuple[Argument, ...]:
    arguments: dict[str, Argument] = {}
    for entry in listed if isinstance(listed, list) else ():
        if isinstance(entry, dict) and all(isinstance(entry.get(key), int) for key in (".offset", ".size")):
            offset, name = entry[".offset"], str(entry.get(".name") or "arg")
            name = f"{name}@{offset}" if name in arguments or ".name" not in entry else name
            arguments[name] = Argument(name, offset, entry[".size"], str(entry.get(".value_kind")))
    return tuple(arguments.values())


def _dimensions(stated: object) -> Dimensions | None:
    values = stated if isinstance(stated, list | tuple) else [stated]
    sizes = [value if isinstance(value, int) and 0 < value < 2**31 else None for value in values]
    x, y, z, *_ = (*sizes, None, None, None)
    return (x, y or 1, z or 1) if x else None


def _stated_sizes(source: Source, settings: str) -> dict[str, tuple[Dimensions, str]]:
    """From constants such as `GRID_X`, or comments such as `grid: 64 x 64`. Later ways win."""
    text, found = source.texts[source.path], {}
    opening = "\n".join(
        re.findall(r"(?://|;|#|^[ \t]*/?\*).*", text[:_LEADING_COMMENT_CHARACTERS], re.MULTILINE)
    )
    for kind, names in _SIZE_NAMES.items():
        constant = re.compile(rf"{names}(?:_?([xyz]))?", re.IGNORECASE)
        matches = [
            (match, value) for n, value in source.constants.items() if (match := constant.fullmatch(n))
        ]
        axes = {(match[1] or "x").lower(): value for match, value in matches}
        if size := _dimensions([axes.get(axis) for axis in "xyz"]):
            found[kind] = (size, f"the constant {matches[0][0][0]}")
        for origin, comment in (("a comment", opening), ("a ktui: comment", settings)):
            match = re.search(rf"\b(?:{names}|{kind}){_SIZE}", comment, re.IGNORECASE)
            if match and (size := _dimensions([int(part) for part in match.groups() if part])):
                found[kind] = (size, origin)
    return found
