"""Findings as a tree, from the bottleneck through its causes to their fixes."""

from ktui.model.finding import Analysis, Finding, TreeNode


def optimization_tree(analysis: Analysis) -> TreeNode:
    bound = next((finding for finding in analysis.findings if finding.category == "bound"), None)
    branches = [_branch(finding) for finding in analysis.findings if finding is not bound]
    if bound is None:
        unmeasured = any(check.status == "not measured" for check in analysis.checks)
        text = "Not measured" if unmeasured else "Bottleneck: not collected"
        return TreeNode("bottleneck", text, None, tuple(branches))
    if not any(finding.is_cause for finding in analysis.problems):
        branches.insert(0, TreeNode("fix", bound.action, bound))
    return TreeNode("bottleneck", bound.title, bound, tuple(branches))


def _branch(finding: Finding) -> TreeNode:
    fix = TreeNode("fix", finding.action, finding)
    return TreeNode("cause" if finding.is_cause else "symptom", finding.title, finding, (fix,))
