"""LLVM's disassembler, assembler and linker: the host's own, or those that pip can install."""
