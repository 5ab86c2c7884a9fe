"""A kernel as TileLang's compile call is given it."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tilelang.transform.pass_config import normalize_pass_configs

FLAGS = "tl.device_compile_flags"


@dataclass(frozen=True, eq=False)
class TileProgram:
    func: Any
    """The PrimFunc."""
    out_idx: tuple[int, ...] = ()
    pass_configs: Mapping[Any, Any] = field(default_factory=dict)
    compile_flags: tuple[str, ...] = ()
    execution_backend: str | None = None
    folder: str = field(default_factory=os.getcwd)
    """Where the script was at the time, and so where the relative paths of its flags start."""

    @classmethod
    def from_call(cls, func: Any, options: Mapping[str, Any]) -> "TileProgram":
        """`options` are the keywords of `tilelang.compile`, most of which may take several forms."""
        out_idx, flags = options.get("out_idx"), options.get("compile_flags") or []
        outputs = [out_idx] if isinstance(out_idx, int) else map(int, out_idx or ())
        return cls(
            func,
            tuple(index % len(func.params) for index in outputs),
            dict(options.get("pass_configs") or {}),
            (flags,) if isinstance(flags, str) else tuple(map(str, flags)),
            options.get("execution_backend"),
        )

    @property
    def config(self) -> dict[str, Any]:
        """The settings of its `PassContext`, with the compiler's flags among them."""
        named = normalize_pass_configs(dict(self.pass_configs))
        config = {getattr(key, "value", key): value for key, value in named.items()}
        own_flags = config.get(FLAGS, [])
        if flags := [*([own_flags] if isinstance(own_flags, str) else own_flags), *self.compile_flags]:
            config[FLAGS] = flags
        return config

    @functools.cached_property
    def text(self) -> str:
        return str(self.func.script())

    def taking_outputs(self) -> "TileProgram":
        func = self.func
        if func.attrs and "tilelang_out_idx" in func.attrs:
            func = func.without_attr("tilelang_out_idx")
        return replace(self, func=func, out_idx=())
