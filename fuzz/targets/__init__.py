"""Every target, by name."""

from fuzz.targets import assembly, binary, debug, hosts, passes, profile, share, timeline, tune

AREAS = (assembly, binary, debug, hosts, passes, profile, share, timeline, tune)
TARGETS = {name: target for area in AREAS for name, target in area.TARGETS.items()}
