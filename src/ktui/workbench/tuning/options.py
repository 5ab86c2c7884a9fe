"""What a user asks of a sweep."""

from dataclasses import dataclass, field

from ktui.model.tuning import Config
from ktui.workbench.tuning.space import Axes

ALL_DEVICES = "all"


@dataclass(frozen=True)
class SweepOptions:
    axes: Axes = field(default_factory=dict)
    """The values of each argument."""
    configs: tuple[Config, ...] = ()
    """Further configs. With none of either, the script's own `@autotune` configs are swept."""
    kernel_index: int | None = None
    compile_only: bool = False
    hosts: tuple[str, ...] = ()
    """By default the script's."""
    devices: tuple[str, ...] = ()
    """On each host, or `("all",)`. By default the one that a run would use."""
    jobs: int | None = None
    """Configs that a host compiles at once."""
    timeout: float | None = None
    """Seconds for one config on its device. By default it follows from the baseline's time."""
    fresh: bool = False
    """Whether to measure again what the store already has."""

    @property
    def names(self) -> set[str]:
        return {name for config in (self.axes, *self.configs) for name in config}


def split_list(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())
