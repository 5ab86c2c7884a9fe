"""Tools that read code objects, assembly and traces."""

from typing import TYPE_CHECKING, Annotated, Literal

import msgspec

from ktui.agent.access import ConfinedBench
from ktui.agent.answers import Answer, Limit, Offset, paged, without
from ktui.agent.recent import Recent
from ktui.api import steps, summaries
from ktui.model.assembly import Dimensions, LaunchOptions, SourceOptions
from ktui.model.errors import InputError
from ktui.model.task import Task
from ktui.model.text import plain_text, plural
from ktui.workbench.files.kinds import probe
from ktui.workbench.files.watching import take_stamps

if TYPE_CHECKING:
    from ktui.workbench.assembly import AssemblyFile

BinaryPath = Annotated[str, "A .co, .hsaco or .cubin, a library that bundles them, or a .ktui file."]
AssemblyPath = Annotated[
    str, "AMDGPU assembly, or a code object, whose lines are then those of `ktui disasm`."
]
Member = Annotated[str | None, "Of a bundle: an object's target, such as gfx942, or its number."]
Processor = Annotated[str | None, "Such as gfx942. By default the one that the file names."]
Includes = Annotated[tuple[str, ...], "Folders to search for .include files, relative to the file."]
Size = Annotated[list[Annotated[int, msgspec.Meta(ge=1, lt=2**31)]], msgspec.Meta(min_length=1, max_length=3)]


class MachineCodeTools:
    def __init__(self, bench: ConfinedBench) -> None:
        self._bench = bench
        self._listings: Recent[list[str]] = Recent(2)

    def get_code_object_summary(
        self,
        task: Task,
        path: Annotated[str, "A .co, .hsaco or .cubin, a library or a folder of them, or a .ktui file."],
        target: Member = None,
        kernel: Annotated[str, "Keeps the kernels whose names hold this."] = "",
        offset: Offset = 0,
        limit: Limit = 20,
    ) -> Answer:
        """List the kernels of a binary with their registers, LDS or shared memory, spills, estimated
        occupancy and instruction mix."""
        found = steps.readable_survey(self._bench, self._bench.file(path, "binary", task), target, task)
        every = steps.kernel_rows(found)
        kernels = [
            row for row in every if kernel in row["name"] or kernel in found.readable.get(row["name"], "")
        ]
        others = f"{len(every) - len(kernels):,} kernels do not match." if len(kernels) < len(every) else ""
        return paged(
            summaries.survey_summary(found), "kernels", kernels, offset, limit, others, evidence="compiled"
        )

    def get_disassembly(
        self,
        task: Task,
        path: BinaryPath,
        kernel: Annotated[str | None, "Keeps the kernels whose names hold this. By default all."] = None,
        target: Member = None,
        pattern: Annotated[str, "Keeps the lines that hold this, such as ds_read."] = "",
        offset: Offset = 0,
        limit: Limit = 200,
    ) -> Answer:
        """Disassemble a binary. Each line is a label, a source line, or an address and its instruction."""
        bench = self._bench
        location = bench.file(path, "binary", task)
        if probe(bench, location, limit=0, task=task).is_folder:
            raise InputError(
                f"{path} is a folder.", "Name the `file` of a kernel in get_code_object_summary."
            )
        stamp = take_stamps(bench, location.host, [location.path])[location.path]
        every = self._listings.get(
            (location, stamp, kernel, target),
            lambda: steps.disassembly_lines(bench, location, target, kernel, task),
        )
        lines = [line.strip() for line in every if pattern in line]
        matching = f", {len(lines):,} of which hold {pattern!r}" if pattern else ""
        summary = f"{location.name}: {plural(len(every), 'line')} of disassembly{matching}."
        return paged(summary, "lines", lines, offset, limit)

    def get_layout(
        self,
        task: Task,
        path: AssemblyPath,
        line: Annotated[int | None, "Only the access on this line. By default all."] = None,
        kernel: Annotated[str | None, "One kernel's name. By default all."] = None,
        workgroup_size: Annotated[Size | None, "x, y and z. By default the file's."] = None,
        grid: Annotated[Size | None, "In workgroups."] = None,
        arguments: Annotated[
            dict[str, int] | None, "Values for the kernel arguments in an access's needs."
        ] = None,
        target: Processor = None,
        include_folders: Includes = (),
        offset: Offset = 0,
        limit: Limit = 15,
    ) -> Answer:
        """Work out where the lanes of AMDGPU code point, with no GPU: each LDS access's bank conflicts
        (conflict_ways 1 is none, null unknown) with fixes, and each global access's coalescing. The worst
        conflicts come first, then the unknown."""
        from ktui.workbench.assembly import find_layouts, layout_record

        file = self._open(path, SourceOptions(target, include_folders), task)
        launch = LaunchOptions(_dimensions(workgroup_size), _dimensions(grid), arguments or {})
        record = layout_record(file, find_layouts(file, launch, kernel, task), line=line, everything=True)
        accesses = sorted(record["accesses"], key=_urgency, reverse=True)
        conflicts = [access for access in accesses if (access["conflict_ways"] or 0) > 1]
        unknown = sum(bool(access["reason"]) for access in accesses)
        counted = plural(len(accesses), "access", "accesses")
        summary = f"{counted}: {len(conflicts):,} with bank conflicts, {unknown:,} unknown."
        if conflicts:
            summary += f" The worst is {conflicts[0]['conflict_ways']}-way, on line {conflicts[0]['line']}."
        if assumed := sum(bool(access.get("assumed")) for access in accesses if access["conflict_ways"]):
            summary += f" For {assumed:,}, the bank rule is assumed."
        return paged(summary, "accesses", accesses, offset, limit, **without(record, "accesses"))

    def check_hazards(
        self,
        task: Task,
        path: AssemblyPath,
        target: Processor = None,
        include_folders: Includes = (),
        offset: Offset = 0,
        limit: Limit = 20,
    ) -> Answer:
        """Check AMDGPU code for assembler errors, missing waits, s_nops and barriers, and overruns. The
        status is checked, review (there are hazards) or incomplete (reasons says what was not checked)."""
        from ktui.workbench.assembly.checks import check_assembly, check_record, check_verdict

        report = check_assembly(self._open(path, SourceOptions(target, include_folders), task), task)
        record = check_record(report)
        return paged(check_verdict(report), "findings", record.pop("findings"), offset, limit, **record)

    def get_register_pressure(
        self,
        task: Task,
        path: Annotated[str, "AMDGPU assembly, a code object or a cubin."],
        kernel: Annotated[str | None, "The first kernel whose name holds this. By default the first."] = None,
        at: Annotated[
            int | None, "A line of assembly, or an address in a binary. By default the peak."
        ] = None,
        target: Processor = None,
        offset: Offset = 0,
        limit: Limit = 40,
    ) -> Answer:
        """Find where the most registers are live, which values those are and where each was defined, the
        spills, and how many registers must go for more waves to fit."""
        from ktui.analysis.assembly.pressure import peak_of
        from ktui.workbench.assembly.pressure import find_pressures, index_at, pressure_record
        from ktui.workbench.binary.launches import Trial
        from ktui.workbench.binary.pressure_text import summary_lines

        location = self._bench.file(path, "assembly", task)
        pressure = next(find_pressures(self._bench, location, SourceOptions(target), kernel, Trial(), task))
        record = pressure_record(pressure, peak_of(pressure) if at is None else index_at(pressure, at))
        summary = " ".join(
            f"{label.strip()}: {plain_text(rest)}." for (label, _), *rest in summary_lines(pressure)
        )
        record["spills"] = record["spills"][:limit]
        return paged(summary, "values", record.pop("values"), offset, limit, **record)

    def get_trace_hotspots(
        self,
        task: Task,
        path: Annotated[str, "A trace of rocprofv3 or nsys, a Chrome-format trace or a .ktui file."],
        part: Annotated[
            str | None, "One of the answer's parts: a dispatch or a trace. By default the first."
        ] = None,
        by: Annotated[
            Literal["instruction", "line", "loop", "kernel", "gap"] | None,
            "What to rank. By default kernels, or instructions.",
        ] = None,
        offset: Offset = 0,
        limit: Limit = 15,
    ) -> Answer:
        """Where the cycles of a trace went, the costliest first, with stalls by cause and what each wait
        waited on."""
        from ktui.workbench.timeline.opening import open_trace
        from ktui.workbench.timeline.records import trace_record
        from ktui.workbench.timeline.study import study_trace

        trace = open_trace(self._bench, self._bench.file(path, "trace", task), part=part, task=task)
        study = study_trace(trace.timeline, task=task)
        record = trace_record(trace, study)
        lists = {
            "instruction": "hotspots",
            "line": "lines",
            "loop": "loops",
            "kernel": "kernels",
            "gap": "gaps",
        }
        by = by or ("kernel" if study.gpu else "instruction")
        more = " ".join(
            f"by={name} ranks {len(record[key]):,} {key}."
            for name, key in lists.items()
            if name != by and record[key]
        )
        about = without(record, *lists.values(), "facts", "ranges")
        summary = summaries.trace_summary(study, with_totals=False)
        return paged(summary, lists[by], record[lists[by]], offset, limit, more, **about)

    def _open(self, path: str, options: SourceOptions, task: Task) -> "AssemblyFile":
        from ktui.workbench.assembly import open_assembly

        if not all(folder.isprintable() for folder in options.include_folders):
            raise InputError("include_folders holds something that is not a path.")
        return open_assembly(self._bench, self._bench.file(path, "assembly", task), options, task)


def _urgency(access: Answer) -> tuple[int, bool]:
    return access["conflict_ways"] or 1, bool(access["reason"])


def _dimensions(size: list[int] | None) -> Dimensions | None:
    x, y, z, *_ = (*(size or []), 1, 1, 1)
    return (x, y, z) if size else None
