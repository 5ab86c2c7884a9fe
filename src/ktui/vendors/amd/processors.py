"""AMDGPU processors, and the target ids that name one with its XNACK and SRAMECC modes."""

import re
from dataclasses import dataclass
from functools import lru_cache

# The low byte of an ELF header's flags.
_MACHINES = {
    0x28: "gfx801", 0x29: "gfx802", 0x2A: "gfx803", 0x3C: "gfx805", 0x2B: "gfx810",
    0x2C: "gfx900", 0x2D: "gfx902", 0x2E: "gfx904", 0x2F: "gfx906", 0x30: "gfx908", 0x31: "gfx909",
    0x3F: "gfx90a", 0x32: "gfx90c", 0x40: "gfx940", 0x4B: "gfx941", 0x4C: "gfx942", 0x4F: "gfx950",
    0x33: "gfx1010", 0x34: "gfx1011", 0x35: "gfx1012", 0x42: "gfx1013",
    0x36: "gfx1030", 0x37: "gfx1031", 0x38: "gfx1032", 0x39: "gfx1033", 0x3E: "gfx1034", 0x3D: "gfx1035",
    0x45: "gfx1036", 0x41: "gfx1100", 0x46: "gfx1101", 0x47: "gfx1102", 0x44: "gfx1103",
    0x43: "gfx1150", 0x4A: "gfx1151", 0x55: "gfx1152", 0x58: "gfx1153",
    0x48: "gfx1200", 0x4E: "gfx1201", 0x49: "gfx1250", 0x5A: "gfx1251",
    0x51: "gfx9-generic", 0x5F: "gfx9-4-generic", 0x52: "gfx10-1-generic", 0x53: "gfx10-3-generic",
    0x54: "gfx11-generic", 0x59: "gfx12-generic",
}  # fmt: skip

KNOWN_RANGE = "gfx801 to gfx1251"
MODES = ("unsupported", "any", "off", "on")

# LLVM 22 dropped these two, whose instructions are gfx942's.
_SUCCESSORS = {"gfx940": "gfx942", "gfx941": "gfx942"}


@dataclass(frozen=True)
class Processor:
    name: str
    version: tuple[int, int]
    """Major and minor."""

    @property
    def major(self) -> int:
        return self.version[0]

    @property
    def llvm_name(self) -> str:
        return _SUCCESSORS.get(self.name, self.name)

    @property
    def wave_size(self) -> int:
        """By default."""
        return 32 if self.major >= 10 else 64

    @property
    def unified_registers(self) -> bool:
        """Whether VGPRs and AGPRs share one file."""
        return self.name == "gfx90a" or self.version in ((9, 4), (9, 5))

    @property
    def architected_scratch(self) -> bool:
        return self.version in ((9, 4), (9, 5)) or self.major >= 11


@lru_cache(maxsize=256)
def find_processor(name: str) -> Processor | None:
    if name not in _MACHINES.values():
        return None
    if generic := re.fullmatch(r"gfx(\d+)(?:-(\d))?-generic", name):
        return Processor(name, (int(generic[1]), int(generic[2] or 0)))
    return Processor(name, (int(name[3:-2]), int(name[-2])))


@dataclass(frozen=True)
class TargetId:
    machine: int
    xnack: str
    sramecc: str
    """Each one of `MODES`."""

    @classmethod
    def from_flags(cls, flags: int, code_object_version: int) -> "TargetId":
        if code_object_version >= 4:
            return cls(flags & 0xFF, MODES[flags >> 8 & 3], MODES[flags >> 10 & 3])
        # Before version 4 a clear bit cannot tell "off" from "unsupported".
        return cls(flags & 0xFF, "on" if flags & 0x100 else "not set", "on" if flags & 0x200 else "not set")

    @property
    def processor(self) -> Processor | None:
        return find_processor(_MACHINES.get(self.machine, ""))

    @property
    def features(self) -> str:
        modes = (("sramecc", self.sramecc), ("xnack", self.xnack))
        return "".join(
            f":{name}{'+' if mode == 'on' else '-'}" for name, mode in modes if mode in ("on", "off")
        )

    def __str__(self) -> str:
        return _MACHINES.get(self.machine, f"unknown-{self.machine:#04x}") + self.features
