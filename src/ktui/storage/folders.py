"""Where ktui keeps things."""

from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).parents[1]


def config_folder() -> Path:
    return platformdirs.user_config_path("ktui")


def cache_folder(name: str) -> Path:
    """For what can be made again."""
    return _made(platformdirs.user_cache_path("ktui") / name)


def state_folder() -> Path:
    """For logs and remembered choices."""
    return _made(platformdirs.user_state_path("ktui"))


def data_folder() -> Path:
    """For results that the user would miss."""
    return _made(platformdirs.user_data_path("ktui"))


def packaged_folder(name: str) -> Path:
    """`themes` or `samples`: inside the package when installed, beside `src` in a checkout."""
    installed = _PACKAGE / name
    return installed if installed.is_dir() else _PACKAGE.parents[1] / name


def _made(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
