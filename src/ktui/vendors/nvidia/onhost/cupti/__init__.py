"""CUPTI through ctypes: times and counters from inside the process that launches."""
