import pytest

from ktui.worker.jobs.files import poll_for_change, stamp


def watch(path, steps):
    """Gives the seconds until a change is reported. `steps` say what happens to the file, and when."""
    now = 0.0

    def sleep(seconds):
        nonlocal now
        now += seconds
        while steps and steps[0][0] <= now:
            text = steps.pop(0)[1]
            path.unlink() if text is None else path.write_text(text)

    path.write_text("N = 1\n")
    assert poll_for_change({str(path): stamp(str(path))}, sleep) == {str(path): stamp(str(path))}
    return now


def test_a_save_is_seen_at_once(tmp_path):
    assert watch(tmp_path / "k.py", [(0, "N = 22\n")]) < 0.05


@pytest.mark.parametrize("between", ["", None], ids=["emptied", "moved away"])
def test_the_middle_of_a_slow_save_is_no_change(tmp_path, between):
    assert 0.5 < watch(tmp_path / "k.py", [(0, between), (0.5, "N = 22\n")]) < 0.55


@pytest.mark.parametrize("after", ["", None], ids=["emptied", "removed"])
def test_a_file_that_stays_so_has_changed(tmp_path, after):
    assert 1 < watch(tmp_path / "k.py", [(0, after)]) < 1.1
