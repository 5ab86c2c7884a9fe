"""IR that a compiler dumped: a folder, or one file of it."""

from ktui.languages.features.dumps import Dumps
from ktui.languages.registry import language_features
from ktui.model.probe import Probe


def recognises(probe: Probe) -> bool:
    return any(dumps.recognises(probe) for dumps in language_features(Dumps))
