"""The base of the interfaces in this package."""

from typing import ClassVar

from ktui.model.language import Language


class LanguageFeature:
    """An adapter has it when its package has the module named here, whose `FEATURE` subclasses it."""

    module: ClassVar[str]

    def __init__(self, language: Language) -> None:
        self.language = language
