"""Makes the kernel of one config, and the digests by which it is known again."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from ktui.worker.run.adapter.kernel import HostKernel, plain


def configured(kernel: HostKernel, config: Mapping[str, Any]) -> HostKernel:
    """Values that JSON cannot hold, such as enums, are found again among the script's own."""
    known = [kernel.recipe.arguments, *kernel.recipe.configs] if kernel.recipe else []
    changes = {}
    for name, value in config.items():
        own = (
            values[name]
            for values in known
            if name in values and json.dumps(plain(values[name])) == json.dumps(value)
        )
        changes[name] = next(own, tuple(value) if isinstance(value, list) else value)
    return kernel.variant(changes) if changes else kernel


def program_digest(kernel: HostKernel) -> str:
    return hashlib.sha256(kernel.program_text().encode()).hexdigest()


def generated_digest(kernel: HostKernel) -> str:
    """Digests what the device's compiler is given, or the program if it does not get that far."""
    given = [kernel.source or kernel.program_text(), *kernel.settings()]
    return hashlib.sha256(json.dumps(given).encode()).hexdigest()
