"""Copying that works over SSH and in default tmux."""

import contextlib
import os
import subprocess
import threading
from typing import Any

from textual.app import App


def copy(app: App[Any], text: str) -> None:
    app.copy_to_clipboard(text)
    # By default tmux drops a program's own clipboard sequence, but passes on one that it is asked for.
    if "TMUX" in os.environ and not app.is_headless:
        threading.Thread(target=_load_tmux_buffer, args=(text,), daemon=True).start()


def _load_tmux_buffer(text: str) -> None:
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        data = text.encode(errors="replace")
        for flags in (["-w"], []):  # tmux before 3.2 has no -w
            command = ["tmux", "load-buffer", *flags, "-"]
            if (
                subprocess.run(command, input=data, capture_output=True, timeout=5, check=False).returncode
                == 0
            ):
                return
