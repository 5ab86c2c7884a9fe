"""Speed and memory targets. Each module here defines `measure(scale)`, which yields `Result`s."""
