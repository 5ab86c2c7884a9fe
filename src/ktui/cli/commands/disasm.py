import click

from ktui.cli.options import force_option, json_option, with_bench
from ktui.cli.output import print_json, print_text, progress_task
from ktui.model.text import printable
from ktui.workbench.bench import Bench
from ktui.workbench.binary import export_assembly, export_record, open_binary
from ktui.workbench.binary.assembly import export_remarks, export_verdict
from ktui.workbench.share.within import file_within


@click.command("disasm")
@click.argument("file", type=click.Path(readable=False))
@click.option("-o", "--output", type=click.Path(readable=False), help="By default, standard output.")
@click.option("--exact", is_flag=True, help="Demand identical bytes in code, descriptors and metadata.")
@click.option("--target", metavar="TARGET", help="Which object of a bundle or library: a target or a number.")
@force_option
@json_option
@with_bench
def command(
    bench: Bench, file: str, output: str | None, exact: bool, target: str | None, force: bool, as_json: bool
) -> None:
    """Export a code object as assembly, and check that it assembles back."""
    source = bench.locate(file)
    destination = bench.locate_output(output, source) if output and output != "-" else None
    with progress_task() as task:
        subject = open_binary(bench, file_within(bench, source, "binary", task), task).only(target, task)
        export = export_assembly(bench, subject, destination, exact=exact, overwrite=force, task=task)
    remarks = [export_verdict(export), *export_remarks(export)]
    if as_json:
        place = {"file": str(destination)} if destination else {"file": None, "text": export.text}
        print_json({**export_record(export), "target": subject.target, **place})
    elif destination:
        print_text("\n".join([f"Wrote {destination} for {subject.target}.", *remarks]))
    else:
        print_text(export.text.rstrip("\n"))
        click.echo(printable("\n".join(remarks)), err=True)
    if not export.verified:
        raise SystemExit(1 if export.tried else 3)
