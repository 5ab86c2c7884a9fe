"""A vendor is a package: a `VENDOR` record, and one module for each feature that it has."""

import importlib
import importlib.util
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, TypeVar

from ktui.model.errors import UnavailableError
from ktui.model.target import Target


class Feature:
    """Something that a vendor may be able to do.

    An adapter has it when its package has a module of the name in `module`, whose `FEATURE` is a
    subclass of the interface. That module is imported on first use.
    """

    module: ClassVar[str]
    description: ClassVar[str]
    """Completes "ktui cannot ... for this vendor"."""

    def __init__(self, vendor: "Vendor") -> None:
        self.vendor = vendor


F = TypeVar("F", bound=Feature)


@dataclass(frozen=True)
class Vendor:
    name: str
    title: str
    package: str
    targets: tuple[Target, ...] = ()
    visibility_variables: tuple[str, ...] = ()
    """The environment variables that choose among its devices. ktui sets the first."""
    lacks: Mapping[str, str] = field(default_factory=dict)
    """Why a feature is missing, by module name."""
    unlisted_target: Callable[[str], Target | None] = lambda _: None
    """Describes a target that is spelled as this vendor's are, but is not among `targets`."""

    @property
    def onhost(self) -> str:
        """The package that travels with the worker, if the adapter has one."""
        return f"{self.package}.onhost"

    def has(self, feature: type[Feature]) -> bool:
        return importlib.util.find_spec(f"{self.package}.{feature.module}") is not None

    def feature(self, feature: type[F]) -> F:
        """The implementation, or an error with the reason why there is none."""
        if not self.has(feature):
            cause = f"ktui cannot {feature.description} for {self.title}."
            raise UnavailableError(cause, self.lacks.get(feature.module, ""))
        implementation: type[F] = importlib.import_module(f"{self.package}.{feature.module}").FEATURE
        return implementation(self)
