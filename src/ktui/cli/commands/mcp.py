"""`ktui mcp`"""

import importlib.util
import os
import sys
from typing import Literal

import click

from ktui.cli.options import with_bench
from ktui.cli.output import print_json
from ktui.model.errors import UnavailableError
from ktui.workbench.bench import Bench


@click.command("mcp")
@click.argument("folders", nargs=-1, type=click.Path(readable=False))
@click.option("--allow-run", is_flag=True, help="Also offer the tools that run scripts and programs.")
@click.option(
    "--export",
    type=click.Choice(["openai", "anthropic", "mcp"]),
    help="Print the tools' definitions in this format, and serve nothing.",
)
@with_bench
def command(
    bench: Bench,
    folders: tuple[str, ...],
    allow_run: bool,
    export: Literal["openai", "anthropic", "mcp"] | None,
) -> None:
    """Serve the workbench to a coding agent, over MCP on standard input and output.

    Tools read files only under FOLDERS, by default the current one. A folder may be HOST:PATH.
    """
    from ktui.agent.access import ConfinedBench
    from ktui.agent.tools import tools_for

    if not export and importlib.util.find_spec("mcp") is None:
        raise UnavailableError("The MCP SDK is not installed.", "pip install 'ktui-workbench[mcp]'")
    # Standard input is the protocol's, so no login can ask a question.
    bench.attendant.prompter = None
    confined = ConfinedBench(bench, [bench.locate(folder) for folder in folders or (os.getcwd(),)])
    registry = tools_for(confined, allow_run)
    if export:
        print_json({"tools": registry.export(export)})
        return
    from ktui.agent.server import serve

    if sys.stdin.isatty():
        click.echo("ktui: waiting for an MCP client on standard input. Ctrl-D ends it.", err=True)
    readable = ", ".join(map(str, confined.folders))
    serve(registry, f"Files can be read under {readable}. A relative path starts at the first of these.")
