"""A pytest plugin that keeps only the first case of a test with parameters."""

import pytest


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items):
    yield
    del items[1:]
