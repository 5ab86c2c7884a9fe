import json

import click

from ktui.cli.options import json_option, with_bench
from ktui.cli.output import print_json, print_table, print_text
from ktui.config import config_path
from ktui.config.listing import config_record, list_settings
from ktui.workbench.bench import Bench


@click.command("config")
@json_option
@with_bench
def command(bench: Bench, as_json: bool) -> None:
    """Print each setting and where it came from. Flags beat KTUI_* variables, which beat the file."""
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
