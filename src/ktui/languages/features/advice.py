"""Advice in a language's own words."""

from collections.abc import Mapping
from typing import ClassVar

from ktui.languages.features.feature import LanguageFeature


class Advice(LanguageFeature):
    module = "advice"

    actions: ClassVar[Mapping[str, str]] = {}
    """Each replaces the action of the findings with that `remedy` or, lacking one, that `id`.

    `$warp_size` stands for the device's. Other findings keep their neutral text.
    """
    terms: ClassVar[Mapping[str, str]] = {}
    """The language's spelling of `ceildiv` and of `clear`, for the advice on a wrong output."""
