"""Files on the machine that ktui runs on: where they live, and safe reading and writing."""
