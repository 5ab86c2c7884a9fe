"""The SQLite files in which ktui keeps what users would not want to lose."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from ktui.model.errors import InputError

_BUSY_SECONDS = 30


@contextmanager
def transaction(path: Path, title: str, version: int, schema: str) -> Iterator[sqlite3.Connection]:
    """`schema` brings an older or empty file up to `version`. A record that cannot be read is its damage."""
    # The default journal, because write-ahead logs do not work on the network homes of clusters.
    try:
        with closing(sqlite3.connect(path, timeout=_BUSY_SECONDS)) as database:
            (found,) = database.execute("PRAGMA user_version").fetchone()
            if found > version:
                cause = f"{path} is in format {found}, and this ktui reads up to {version}."
                raise InputError(cause, "Upgrade ktui. The store was left as it is.")
            if found < version:
                database.executescript(schema)
            with database:
                yield database
    except (sqlite3.Error, msgspec.DecodeError, ValueError, TypeError, RecursionError) as error:
        next_step = "If it is damaged, move it aside; ktui then starts a new one."
        raise InputError(f"Cannot use the {title} {path}: {error}.", next_step) from error
