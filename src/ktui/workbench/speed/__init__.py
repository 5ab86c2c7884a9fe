"""How fast a kernel is, and why: rivals, live counters and baselines."""
