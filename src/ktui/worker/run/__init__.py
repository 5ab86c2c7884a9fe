"""The parts of a script run that know no kernel language."""
