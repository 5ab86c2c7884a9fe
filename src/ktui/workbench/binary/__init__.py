"""Looking inside binaries, exporting them as assembly, building them back, and comparing them."""

from ktui.workbench.binary.assembly import assemble_file, assembled_record, export_assembly, export_record
from ktui.workbench.binary.diffing import diff_binaries, diff_record
from ktui.workbench.binary.files import BinaryFile, BinaryObject, open_binary, open_bytes
from ktui.workbench.binary.listings import disassemble
from ktui.workbench.binary.survey import Survey, survey, survey_record

__all__ = [
    "BinaryFile",
    "BinaryObject",
    "Survey",
    "assemble_file",
    "assembled_record",
    "diff_binaries",
    "diff_record",
    "disassemble",
    "export_assembly",
    "export_record",
    "open_binary",
    "open_bytes",
    "survey",
    "survey_record",
]
