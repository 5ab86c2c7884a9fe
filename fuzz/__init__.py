"""Coverage-guided fuzzing of ktui's own parsers: `python -m fuzz [TARGET...] --seconds N`."""
