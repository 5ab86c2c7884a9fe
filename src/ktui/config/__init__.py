"""The user's settings."""

from ktui.config.loading import load_config
from ktui.config.schema import Config

__all__ = ["Config", "load_config"]
