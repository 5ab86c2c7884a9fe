"""Expands a source file as the assembler would."""
