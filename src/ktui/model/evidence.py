"""Where a figure came from."""

from typing import Literal

Evidence = Literal["measured", "instrumented", "cpu-preview", "compiled", "estimated", "imported"]
