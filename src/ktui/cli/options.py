"""Options that several commands share."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import click

from ktui.cli.prompts import terminal_prompter
from ktui.config import load_config
from ktui.model.script import Script
from ktui.model.subject import MODULE_PREFIX
from ktui.workbench.bench import Bench
from ktui.workbench.kernel.assignments import parse_setting, split_words

Handler = Callable[..., Any]

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
force_option = click.option("--force", is_flag=True, help="Replace the output file if it exists.")
define_option = click.option(
    "-D",
    "--define",
    "defines",
    multiple=True,
    metavar="NAME=VALUE",
    callback=lambda _, __, texts: dict(map(_constant, texts)),
    help="Set a constant.",
)


flags_option = click.option(
    "--flags",
    default="",
    metavar="TEXT",
    callback=lambda _, __, text: split_words(text),
    help="More flags, sources or libraries for the compiler of a .cu or .hip file.",
)


def _constant(text: str) -> tuple[str, int]:
    from ktui.workbench.assembly.settings import parse_assignment

    return parse_assignment(text if "=" in text else f"{text}=1")


class CommandWithTail(click.Command):
    """Hands whatever follows `--` to its function as `tail`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["tail"] = tuple(args[split + 1 :])
        return rest


def with_bench(handler: Handler) -> Handler:
    """Adds `--host`, `--python` and `--device`, and passes an open `Bench` first."""

    @click.option("--host", metavar="NAME", help="Work on this host.")
    @click.option("--python", metavar="PATH", help="The interpreter that runs the script.")
    @click.option("--device", metavar="INDEX", help="The device to run on.")
    @functools.wraps(handler)
    def run(host: str | None, python: str | None, device: str | None, **options: Any) -> Any:
        with Bench(load_config(host=host, python=python, device=device), terminal_prompter()) as bench:
            return handler(bench, **options)

    return run


def script_options(handler: Handler) -> Handler:
    """Adds the options that `make_script` takes. The command needs `cls=CommandWithTail`."""
    for option in (
        click.option("--call", metavar="EXPR", help="Build a kernel in a module that builds none."),
        click.option("--kernel", metavar="NAME", help="Narrow --set to one jit function."),
        click.option(
            "--set",
            "settings",
            multiple=True,
            metavar="NAME=VALUE",
            help="Override a jit argument or a macro.",
        ),
        click.option("--target", metavar="TARGET", help="Such as sm_90a, gfx942, ascend or cpu."),
        flags_option,
    ):
        handler = option(handler)
    return handler


def subject_argument(
    name: str, metavar: str = "SUBJECT", *, required: bool = True, many: bool = False
) -> Callable[[Handler], Handler]:
    """Adds an argument and `-m`. The handler gets either under `name`, as a text for `locate_subject`."""

    def decorate(handler: Handler) -> Handler:
        @click.argument(
            name, metavar=metavar, required=False, nargs=-1 if many else 1, type=click.Path(readable=False)
        )
        @click.option("-m", "module", metavar="MODULE", help="Run a module, as `python -m` does.")
        @functools.wraps(handler)
        def run(module: str | None, **options: Any) -> Any:
            if module is not None and many:
                options[name] = (MODULE_PREFIX + module, *options[name])
            elif module is not None:
                if options[name]:
                    raise click.UsageError("Name a file or -m MODULE, not both. Their arguments follow `--`.")
                options[name] = MODULE_PREFIX + module
            if required and not options[name]:
                raise click.UsageError(f"Missing argument '{metavar}': a file, FILE::TEST or -m MODULE.")
            return handler(**options)

        return run

    return decorate


def make_script(subject: Script, tail: tuple[str, ...], settings: tuple[str, ...], **fields: Any) -> Script:
    return replace(subject, args=tail, overrides=dict(map(parse_setting, settings)), **fields)
