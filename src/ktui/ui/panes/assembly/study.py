"""What the pane knows about its file, by line."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ktui.model.assembly import CheckReport, Problem
from ktui.model.layout import Access, Layout
from ktui.model.pressure import Pressure
from ktui.model.task import Task
from ktui.model.text import Span
from ktui.ui.panes.assembly.tables import Located
from ktui.vendors.features.assembly import Listing
from ktui.workbench.assembly import AssemblyFile, check_assembly
from ktui.workbench.assembly.checks import check_verdict
from ktui.workbench.assembly.layouts import verdict_span

SEVERITY_MARKS: Mapping[str, Span] = {
    "critical": ("✗", "error"),
    "warning": ("!", "warning"),
    "info": ("·", "muted"),
}
_VERDICT_ROLES = {"checked": "good", "review": "error", "incomplete": "warning"}


@dataclass
class Study:
    file: AssemblyFile
    listing: Listing
    report: CheckReport
    layouts: dict[str, Layout] = field(default_factory=dict)
    accesses: dict[int, Located] = field(default_factory=dict)
    """The worst on each line."""
    problems: dict[int, list[Problem]] = field(default_factory=dict)
    pressures: dict[str, Pressure] = field(default_factory=dict)
    counts: dict[int, list[Span]] = field(default_factory=dict)
    """The live registers beside each line."""
    listed: Sequence[Problem] = ()

    @classmethod
    def of(cls, file: AssemblyFile, task: Task) -> "Study":
        study = cls(file, file.program.listing, check_assembly(file, task))
        study.list_problems(())
        return study

    @property
    def path(self) -> str:
        """Of the main file."""
        return self.file.program.path

    @property
    def verdict(self) -> Span:
        return check_verdict(self.report), _VERDICT_ROLES[self.report.status]

    def list_problems(self, build_errors: Iterable[Problem]) -> None:
        report = self.report
        remarks = report.findings[len(report.hazards) :]
        self.listed = list(dict.fromkeys((*build_errors, *report.hazards, *report.gaps, *remarks)))
        self.problems = {}
        for problem in self.listed:
            self.problems.setdefault(problem.line, []).append(problem)

    def add_layout(self, layout: Layout) -> None:
        self.layouts[layout.kernel] = layout
        for access in sorted(layout.accesses, key=_interest):
            for line in filter(None, (access.line, access.written_at)):
                self.accesses[line] = (layout, access)

    def about(self, path: str, line: int) -> list[list[Span]]:
        """A few lines on one line of the source: its problem, its access, and what its instruction does."""
        lines: list[list[Span]] = []
        is_main = path == self.path
        if is_main and line in self.problems:
            lines += problem_lines(self.problems[line][0])
        elif is_main and line in self.accesses:
            layout, access = self.accesses[line]
            lines.append([verdict_span(layout, access), (f" · {access.reason or access.formula}", "")])
        if line > len(self.listing.lines(path)):
            return lines
        expansion = self.listing.expansion(path, line)
        if described := self.listing.describe(path, line):
            lines.append([(f"{described[0]} ", "accent"), (described[1], "")])
        becomes = expansion[0].text.split() if expansion else []
        if becomes != self.listing.lines(path)[line - 1].split()[: len(becomes)]:
            more = f"  and {len(expansion) - 1} more" if len(expansion) > 1 else ""
            lines.append([(f"→ {expansion[0].text}{more}", "muted")])
        return lines


def problem_lines(problem: Problem) -> list[list[Span]]:
    mark, role = SEVERITY_MARKS[problem.severity]
    where = f" It is written at {problem.written_at}." if problem.written_at else ""
    title = f"{mark} {problem.title}{' (assumed)' if problem.assumed else ''}"
    return [[(title, role)], [(problem.action, ""), (where, "muted")]]


def _interest(access: Access) -> tuple[bool, int, bool, int]:
    return access.marked, access.conflict_ways or 0, access.space == "lds", -access.number
