"""The `ktui` command. Anything that names no subcommand opens the workbench."""

import gc
import importlib
import os
import pkgutil
import signal
import sys
from typing import TYPE_CHECKING, Any

import click

from ktui import __version__
from ktui.cli import commands
from ktui.cli.output import print_json
from ktui.model.errors import InputError, KtuiError
from ktui.model.location import LOCAL
from ktui.model.text import printable

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_DEFAULT = "open"
_OWN_OPTIONS = ("-h", "--help", "--version")


class _Commands(click.Group):
    """Imports only the command that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        names = self.list_commands(ctx)
        if len(args) > 2 and args[0] == "--host" and args[2] in names:
            args = [args[2], *args[:2], *args[3:]]
        elif not ctx.resilient_parsing and (not args or args[0] not in (*names, *_OWN_OPTIONS)):
            _refuse_misspelt(args, names)
            args = [_DEFAULT, *args]
        ctx.meta["json"] = "--json" in args[: args.index("--") if "--" in args else None]
        return super().parse_args(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        return super().shell_complete(ctx, incomplete) or [CompletionItem(incomplete, type="file")]

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KtuiError as error:
            if ctx.meta["json"]:
                print_json({"error": {"message": error.cause, "next_step": error.next_step}})
            click.echo(f"ktui: {printable(str(error))}", err=True)
            ctx.exit(error.exit_status)
        except click.UsageError as error:
            if ctx.meta["json"]:
                print_json(
                    {"error": {"message": error.format_message(), "next_step": "--help lists the options."}}
                )
            raise
        except OSError as error:
            _drop_unwritten_output()
            if isinstance(error, BrokenPipeError):
                ctx.exit(128 + signal.SIGPIPE)
            place = error.filename or "Cannot go on"
            click.echo(printable(f"ktui: {place}: {error.strerror or error}."), err=True)
            ctx.exit(InputError.exit_status)
        except KeyboardInterrupt:
            ctx.exit(130)


def _drop_unwritten_output() -> None:
    """Python would try it again as it exits, and print a traceback."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _refuse_misspelt(args: list[str], commands: list[str]) -> None:
    """A bare word that is no file, and is nearly a command. With a host, it may be a file there."""
    if args and args[0].isalpha() and not os.path.lexists(args[0]) and "--host" not in args:
        import difflib

        from ktui.config import load_config

        close = difflib.get_close_matches(args[0], commands, 1, 0.75)
        if close and load_config().host == LOCAL:
            raise click.UsageError(
                f"{args[0]!r} is neither a command nor a file. Did you mean `ktui {close[0]}`?"
            )


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="ktui")
def cli() -> None:
    """A terminal workbench for GPU kernels.

    `ktui PATH...` opens a script, code object, trace, report or assembly file. A path may be HOST:PATH.

    Exit status: 0 fine; 1 the subject failed; 2 bad usage or unreadable input; 3 host or tool unavailable.
    """


def collect_less_often() -> None:
    """Imports and listings make objects by the hundred thousand, which the default scans over and over."""
    gc.set_threshold(30_000)


def main() -> None:
    collect_less_often()
    if sys.stdout is None:
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115 (it stands for a closed stdout to the end)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    cli(prog_name="ktui")
