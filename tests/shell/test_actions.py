from collections import Counter

import pytest

from ktui.config import Config
from ktui.model.errors import InputError
from ktui.ui.actions import TABLE, Keymap
from ktui.ui.actions.action import SHARED_KEYS
from ktui.ui.panes import PANES
from tests.support.needs import ROOT

KEYMAP = Keymap(Config())


def test_a_shared_idea_has_the_same_keys_everywhere():
    shared = {key for keys in SHARED_KEYS.values() for key in keys}
    assert [action.id for action in TABLE if action.keys and action.name in SHARED_KEYS] == []
    assert [(action.id, key) for action in TABLE for key in action.keys if key in shared] == []


def test_no_key_means_two_things_in_one_place():
    everywhere = [key for action in TABLE if action.scope == "app" for key in KEYMAP.keys(action)]
    for scope in {action.scope for action in TABLE} - {"app"}:
        own = [key for action in TABLE if action.scope == scope for key in KEYMAP.keys(action)]
        assert [key for key, count in Counter(own + everywhere).items() if count > 1] == [], scope


@pytest.mark.parametrize("entry", PANES, ids=lambda entry: entry.name)
def test_every_action_of_a_pane_has_a_method(entry):
    pane = entry.load()
    own = [action for action in TABLE if action.scope == entry.name]
    assert own and [a.id for a in own if not (a.handler or hasattr(pane, f"action_{a.name}"))] == []


def test_a_rebound_key_leaves_its_old_action():
    keymap = Keymap(Config(keys={"run": ("q",)}))
    assert (keymap.label("run"), keymap.label("quit")) == ("q", "Ctrl+Q")


def test_an_unknown_action_suggests_the_right_one():
    with pytest.raises(InputError, match="Did you mean quit"):
        Keymap(Config(keys={"quitt": ("Q",)}))


def test_the_key_reference_is_current(ktui):
    assert (ROOT / "docs" / "keys.md").read_text() == ktui("keys", "--defaults").stdout
