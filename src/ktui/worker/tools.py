"""Finds programs on the host."""

import glob
import os
import sys
from typing import Any

from ktui.worker.context import JobContext


def candidates(
    context: JobContext, files: list[str], folders: list[str], wheel_folders: list[str]
) -> dict[str, Any]:
    places = [
        *os.get_exec_path(),
        *(os.path.expandvars(os.path.expanduser(folder)) for folder in folders),
        *(os.path.join(site, folder) for folder in wheel_folders for site in sys.path),
    ]
    found = [
        path
        for place in places
        for file in files
        for path in sorted(glob.glob(os.path.join(place, file)), reverse=True)
        if os.path.isfile(path)
    ]
    return {"found": found, "looked_in": ["PATH", *folders, *wheel_folders]}
