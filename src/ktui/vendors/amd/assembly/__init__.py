"""AMDGPU assembly: reading, checking and emulating it."""
