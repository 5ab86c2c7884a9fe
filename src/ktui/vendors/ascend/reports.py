"""The CSV files of `msprof` and `msprof op`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from ktui.model.probe import Probe
from ktui.model.report import Details, Launch, Report
from ktui.model.task import Task
from ktui.storage.decoding import decode_text
from ktui.vendors.ascend.msprof_names import HEADER, OPERATOR_TABLE, TASK_TABLE
from ktui.vendors.features.reports import ReportFile, Reports


class MsprofReports(Reports):
    def recognises(self, probe: Probe) -> bool:
        if not probe.is_folder:
            return probe.suffix != ".py" and bool(HEADER.search(decode_text(probe.head[:2048])))
        # Only the profiler's own folders: one that merely holds some stays a folder to browse.
        paths = [PurePosixPath(entry) for entry in probe.entries]
        own = probe.name.startswith(("OPPROF_", "PROF_"))
        if any(OPERATOR_TABLE.fullmatch(path.name) and (own or len(path.parts) == 1) for path in paths):
            return True
        has_timeline = any(path.suffix.lower() == ".json" for path in paths)
        return not has_timeline and any(
            TASK_TABLE.fullmatch(p.name) and (own or len(p.parts) == 1) for p in paths
        )

    def read(self, file: ReportFile, metrics: Sequence[str], task: Task) -> Report:
        from ktui.vendors.ascend import msprof_tables

        return msprof_tables.read(file, task)

    def corrected(self, launch: Launch) -> Launch:
        from ktui.vendors.ascend.msprof_tables import memory_levels

        return replace(launch, levels=memory_levels(launch.metrics) or launch.levels)

    def holds(self, probe: Probe) -> bool:
        names = (PurePosixPath(entry).name for entry in probe.entries)
        return self.recognises(probe) or any(
            TASK_TABLE.fullmatch(n) or OPERATOR_TABLE.fullmatch(n) for n in names
        )

    def details(
        self, file: ReportFile, indices: Sequence[int], disassemble: bool, task: Task
    ) -> Iterator[tuple[int, Details]]:
        launches = self.read(file, (), task).launches
        return ((index, launches[index].details or Details()) for index in indices)


FEATURE = MsprofReports
