"""Runs test ids under pytest with no ktui, and prints how each ends and whether it asks for a kernel.

Whole files are collected and the ids are chosen last, since TileOPs' conftest refuses a part of a file.
"""

import json
import sys
from collections.abc import Generator
from typing import Any

import pytest

MARK = "ending: "


class Endings:
    def __init__(self, tests: list[str]) -> None:
        self._tests = tests
        self._outcome = "passed"
        self._reason = ""
        self._kernels = 0

    def pytest_collection_finish(self) -> None:
        # By now the project has set whatever TileLang reads as it is imported.
        import tilelang  # noqa: F401

        jit: Any = sys.modules["tilelang.jit"]
        cached = jit.cached

        def counting(*args: Any, **kwargs: Any) -> Any:
            self._kernels += 1
            return cached(*args, **kwargs)

        jit.cached = counting

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, None]:
        yield
        by_id = {_id_of(item): item for item in items}
        items[:] = [by_id[test] for test in self._tests if test in by_id]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._outcome, self._reason, self._kernels = "passed", "", 0
        yield
        ending = [_id_of(item), self._outcome, self._kernels, self._reason]
        print(f"\n{MARK}{json.dumps(ending)}", flush=True)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed and self._outcome != "failed":
            is_expected = report.skipped and hasattr(report, "wasxfail")
            self._outcome = "xfailed" if is_expected else report.outcome
            self._reason = report.longreprtext[-300:]


def _id_of(item: pytest.Item) -> str:
    return f"{item.path}::{item.nodeid.partition('::')[2]}"


if __name__ == "__main__":
    files = dict.fromkeys(test.partition("::")[0] for test in sys.argv[1:])
    options = ["--exitfirst", "--capture=no", "-p", "no:cacheprovider"]
    sys.exit(pytest.main([*files, *options], [Endings(sys.argv[1:])]))
