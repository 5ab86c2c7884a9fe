"""Analyzers name the cause of a slow launch. Each module here registers one; users register their own."""

from ktui.analysis.reports.findings.registry import (
    Analyzer,
    NotCollectedError,
    all_analyzers,
    analyze,
    register_analyzer,
    unregister_analyzer,
)
from ktui.analysis.reports.findings.tree import optimization_tree

__all__ = [
    "Analyzer",
    "NotCollectedError",
    "all_analyzers",
    "analyze",
    "optimization_tree",
    "register_analyzer",
    "unregister_analyzer",
]
