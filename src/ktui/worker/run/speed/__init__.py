"""What a run finds out after its times: rivals and counters."""
