"""Profiler reports: capture, read, explain, compare."""

from ktui.analysis.reports.diff import compare_launches
from ktui.analysis.reports.findings import (
    NotCollectedError,
    all_analyzers,
    optimization_tree,
    register_analyzer,
    unregister_analyzer,
)
from ktui.analysis.reports.launches import find_launch, group_launches, longest_first, source_hotspots
from ktui.workbench.reports.analyzing import analyze, diff_reports
from ktui.workbench.reports.capture import Program, measure_counters, profile, save_live_report
from ktui.workbench.reports.loading import (
    analyze_report,
    detail_launch,
    detail_launches,
    line_hotspot,
    load_report,
    pack_report,
)
from ktui.workbench.reports.markdown import diff_markdown, report_markdown
from ktui.workbench.reports.records import (
    analysis_record,
    diff_record,
    hotspot_record,
    instruction_record,
    kernel_records,
    launch_record,
    metric_records,
    report_record,
    rule_records,
    tree_record,
)
from ktui.workbench.reports.summaries import diff_summary, launch_summary, report_summary

__all__ = [
    "NotCollectedError",
    "Program",
    "all_analyzers",
    "analysis_record",
    "analyze",
    "analyze_report",
    "compare_launches",
    "detail_launch",
    "detail_launches",
    "diff_markdown",
    "diff_record",
    "diff_reports",
    "diff_summary",
    "find_launch",
    "group_launches",
    "hotspot_record",
    "instruction_record",
    "kernel_records",
    "launch_record",
    "launch_summary",
    "line_hotspot",
    "load_report",
    "longest_first",
    "measure_counters",
    "metric_records",
    "optimization_tree",
    "pack_report",
    "profile",
    "register_analyzer",
    "report_markdown",
    "report_record",
    "report_summary",
    "rule_records",
    "save_live_report",
    "source_hotspots",
    "tree_record",
    "unregister_analyzer",
]
