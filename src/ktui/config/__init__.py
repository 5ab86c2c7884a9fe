"""The user's settings."""

from ktui.config.loading import config_path, load_config
from ktui.config.schema import Config, HostSettings

__all__ = ["Config", "HostSettings", "config_path", "load_config"]
