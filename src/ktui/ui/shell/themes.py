"""Turns the roles of text into styles. Themes are TOML files, ours and the user's."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import rich.color
from rich.errors import StyleSyntaxError
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.color import Color, ColorParseError
from textual.strip import Strip
from textual.theme import Theme

from ktui.model.errors import InputError
from ktui.model.text import Span, one_line, printable
from ktui.storage.files import read_text
from ktui.storage.folders import config_folder, packaged_folder

FORMAT_VERSION = 1
_DEFAULT = "dark"


@dataclass(frozen=True)
class _ThemeFile:
    version: int = FORMAT_VERSION
    dark: bool = True
    palette: Mapping[str, str] = field(default_factory=dict)
    styles: Mapping[str, str] = field(default_factory=dict)


class Palette:
    """A theme in use. What a user's theme leaves out comes from the packaged dark or light one."""

    def __init__(self, name: str) -> None:
        files = theme_files()
        if name not in files:
            raise InputError(f"Unknown theme {name!r}.", f"Choose from {', '.join(files)}.")
        chosen = _read(files[name])
        base = _read(packaged_folder("themes") / f"{_DEFAULT if chosen.dark else 'light'}.toml")
        self.name = name
        self.dark = chosen.dark
        self.colours = {**base.palette, **chosen.palette}
        try:
            for colour in self.colours.values():
                Color.parse(colour)
            self._plain = Style(color=self.colours["foreground"], bgcolor=self.colours["background"])
            self._roles = {role: Style.parse(text) for role, text in {**base.styles, **chosen.styles}.items()}
        except (ColorParseError, rich.color.ColorParseError, StyleSyntaxError) as error:
            raise InputError(f"{files[name]}: {error}") from error
        self._styles: dict[str, Style] = {}

    def style(self, roles: str = "") -> Style:
        """Always has both colours. Later roles win."""
        if roles not in self._styles:
            self._styles[roles] = Style.chain(self._plain, *(self._roles[role] for role in roles.split()))
        return self._styles[roles]

    def text(self, spans: Iterable[Span], base: str = "") -> Text:
        return Text.assemble(*((printable(text), self.style(f"{base} {roles}")) for text, roles in spans))

    def strip(self, spans: Iterable[Span], width: int) -> Strip:
        """Returns one row of a widget, cut or padded to its width."""
        strip = Strip([Segment(one_line(text), self.style(roles)) for text, roles in spans])
        return strip.adjust_cell_length(width, self.style()).simplify()

    def textual_theme(self) -> Theme:
        known = ("primary", "background", "surface", "panel", "foreground", "success", "warning", "error")
        colours: dict[str, Any] = {name: self.colours[name] for name in known}
        variables = {"border-blurred": self.colours["border"], "border": self.colours["primary"]}
        return Theme(f"ktui-{self.name}", dark=self.dark, variables=variables, **colours)


def theme_files() -> dict[str, Path]:
    folders = (packaged_folder("themes"), config_folder() / "themes")
    return {file.stem: file for folder in folders for file in sorted(folder.glob("*.toml"))}


def _read(path: Path) -> _ThemeFile:
    # ktui's own are UTF-8, and the first frame need not wait for the library that would find that out.
    text = path.read_text(encoding="utf-8") if path.parent == packaged_folder("themes") else read_text(path)
    try:
        theme = msgspec.toml.decode(text, type=_ThemeFile)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: {error}") from error
    if theme.version > FORMAT_VERSION:
        raise InputError(f"{path} is a version {theme.version} theme.", "Upgrade ktui.")
    return theme
