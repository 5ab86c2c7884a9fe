import click

from ktui.cli.output import print_text
from ktui.config import Config, load_config
from ktui.ui.actions import TABLE, Keymap, key_label, scope_title

_INTRODUCTION = """\
# Keys

Made by `ktui keys --defaults`. In the workbench, `?` lists the keys that work where you are, and `:` finds
an action by name. To rebind one, give its id in the config. Panes share the id of an idea that they share.

```toml
[keys]
run = ["f9"]
"kernel.why" = ["W"]
```"""


@click.command("keys")
@click.option("--defaults", is_flag=True, help="Ignore the config's own keys.")
def command(defaults: bool) -> None:
    """Print every action with its keys and its id, as Markdown."""
    keymap = Keymap(Config() if defaults else load_config())
    print_text(_INTRODUCTION)
    for scope in dict.fromkeys(["app", "lines", "table", "tabs", *(action.scope for action in TABLE)]):
        print_text(f"\n## {scope_title(scope)}\n\n| Keys | Action | Id |\n|---|---|---|")
        for action in (action for action in TABLE if action.scope == scope):
            keys = " ".join(f"`{key_label(key)}`" for key in keymap.keys(action)).replace("|", "\\|")
            print_text(f"| {keys} | {action.help} | `{action.id}` |")
