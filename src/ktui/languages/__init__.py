"""The kernel languages. Other layers reach an adapter only through `registry`."""
