import pytest

from ktui.model.location import Location
from ktui.workbench.timeline.opening import open_trace


@pytest.fixture
def read(bench):
    return lambda path, **options: open_trace(bench, Location(str(path)), **options).timeline
