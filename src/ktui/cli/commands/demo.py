import shutil
import tempfile
from pathlib import Path

import click

from ktui.cli.commands.open import require_terminal
from ktui.cli.options import with_bench
from ktui.model.location import Location
from ktui.storage.folders import packaged_folder
from ktui.workbench.bench import Bench

_FIRST = "gemm_relu.py"


@click.command("demo")
@with_bench
def command(bench: Bench) -> None:
    """Open a copy of the samples, and run the GEMM."""
    require_terminal()
    from ktui.ui.shell.app import run_app
    from ktui.ui.shell.frame import StartUp

    folder = Path(tempfile.mkdtemp(prefix="ktui-demo-"))
    shutil.copytree(packaged_folder("samples"), folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
    copied = _stamps(folder)
    try:
        run_app(
            bench, StartUp((Location(str(folder / _FIRST)),), run_at_once=True, folder=Location(str(folder)))
        )
    finally:
        if _stamps(folder) == copied:
            shutil.rmtree(folder, ignore_errors=True)
        else:
            click.echo(f"Your changes to the samples are in {folder}")


def _stamps(folder: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}
