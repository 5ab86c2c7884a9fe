import json

import click

from ktui.cli.options import json_option, with_bench
from ktui.cli.output import print_json, print_table, print_text
from ktui.config import Config, config_path
from ktui.config.listing import config_record, list_settings
from ktui.model.errors import InputError
from ktui.vendors import find_target
from ktui.workbench.bench import Bench


@click.command("config")
@json_option
@with_bench
def command(bench: Bench, as_json: bool) -> None:
    """Print each setting and where it came from. Flags beat KTUI_* variables, which beat the file."""
    _check_names(bench.config)
    if as_json:
        print_json(config_record(bench.config))
        return
    path = config_path()
    print_text(f"File: {path}{'' if path.exists() else ' (not there; all optional)'}\n")
    rows = [
        (
            setting.key,
            str(setting.origin).replace(f"{path}:", f"{path.name}:"),
            None if setting.value is None else json.dumps(setting.value, ensure_ascii=False),
        )
        for setting in list_settings(bench.config)
    ]
    print_table(("setting", "origin", "value"), rows)


def _check_names(config: Config) -> None:
    """Of targets, themes and actions, which only the layers above the config know."""
    if config.keys:
        from ktui.ui.actions import Keymap

        Keymap(config)
    for key, check in (("target", find_target), ("theme", _load_theme)):
        if config.origin(key).kind != "default":
            try:
                check(getattr(config, key))
            except InputError as error:
                raise InputError(f"{config.origin(key)}: {key}: {error.cause}", error.next_step) from error


def _load_theme(name: str) -> object:
    from ktui.ui.shell.themes import Palette

    return Palette(name)
