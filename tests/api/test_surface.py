"""A program written against a release keeps working."""

import pytest

from tests.api import surface


def test_nothing_that_was_released_is_gone():
    assert surface.broken(surface.released(), surface.current()) == []


@pytest.mark.parametrize(
    ("later", "breaks"),
    [
        (lambda path, top=10, *, target=None: 0, False),
        (lambda path, top=10, part=None, *, target=None, host=None: 0, False),
        (lambda path=None, top=10, *, target=None: 0, False),
        (lambda file, top=10, *, target=None: 0, True),
        (lambda path, top=10: 0, True),
        (lambda path, top=5, *, target=None: 0, True),
        (lambda path, part=None, top=10, *, target=None: 0, True),
        (lambda path, *, top=10, target=None: 0, True),
        (lambda path, top=10, *, target=None, host: 0, True),
    ],
)
def test_an_addition_passes_and_any_other_change_does_not(later, breaks):
    earlier = {"f": surface.parameters(lambda path, top=10, *, target=None: 0)}
    assert bool(surface.broken(earlier, {"f": surface.parameters(later), "g": []})) == breaks
    assert "f" in surface.broken(earlier, {})
