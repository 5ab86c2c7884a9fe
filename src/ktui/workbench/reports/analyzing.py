"""Runs the analyzers on a launch, and words their advice for the language that its kernel is written in."""

from dataclasses import replace
from string import Template

from ktui.analysis.reports import diff, findings
from ktui.languages.features.advice import Advice
from ktui.languages.registry import language_feature
from ktui.model.finding import Analysis, Finding, ReportDiff
from ktui.model.report import Launch, Report


def analyze(launch: Launch) -> Analysis:
    analysis, actions = findings.analyze(launch), language_feature(launch.language, Advice).actions

    def reworded(finding: Finding) -> Finding:
        action = actions.get(finding.remedy or finding.id)
        if action is None:
            return finding
        return replace(finding, action=Template(action).safe_substitute(warp_size=launch.warp_size))

    return replace(analysis, findings=tuple(map(reworded, analysis.findings)))


def diff_reports(before: Report, after: Report, threshold_percent: float | None = None) -> ReportDiff:
    return diff.diff_reports(before, after, threshold_percent, analyze)
