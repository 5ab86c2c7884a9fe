"""Times on a device, and what stands in for a device that is not there."""
