"""Every target, by name."""

from fuzz.targets import assembly, binary, debug, exports, hosts, passes, reports, share, timeline, tuning

AREAS = (assembly, binary, debug, exports, hosts, passes, reports, share, timeline, tuning)
TARGETS = {name: target for area in AREAS for name, target in area.TARGETS.items()}
