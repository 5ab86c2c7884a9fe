"""The SQLite store of trials. Each is committed as it arrives, so a killed sweep loses none."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from ktui.model.errors import InputError
from ktui.model.tuning import Step, Study, Trial, digest
from ktui.storage.folders import data_folder

VERSION = 1

T = TypeVar("T")

_BUSY_SECONDS = 30
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS studies (
    key TEXT PRIMARY KEY, script TEXT NOT NULL, updated REAL NOT NULL, record TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS studies_by_script ON studies (script);
CREATE TABLE IF NOT EXISTS trials (
    study TEXT NOT NULL REFERENCES studies, arguments TEXT NOT NULL, record TEXT NOT NULL,
    PRIMARY KEY (study, arguments));
CREATE TABLE IF NOT EXISTS steps (
    kernel TEXT NOT NULL, name TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (kernel, name));
PRAGMA user_version = {VERSION};
COMMIT;
"""


def source_digests(sources: Mapping[str, str]) -> dict[str, str]:
    return {path: digest(text) for path, text in sources.items()}


class TuningStore:
    """Safe across threads and processes: each call has a connection of its own."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or data_folder() / "tuning.sqlite"

    def save(self, study: Study, trials: Iterable[Trial]) -> None:
        rows = [(study.key, trial.key, _encode(trial)) for trial in trials]
        with self._transaction() as database:
            database.execute(
                "INSERT OR REPLACE INTO studies VALUES (?, ?, ?, ?)",
                (study.key, study.script, time.time(), _encode(study)),
            )
            database.executemany(
                "INSERT INTO trials VALUES (?, ?, ?) "
                "ON CONFLICT (study, arguments) DO UPDATE SET record = excluded.record",
                rows,
            )

    def trials(self, study: Study) -> list[Trial]:
        return self._select(Trial, "SELECT record FROM trials WHERE study = ? ORDER BY rowid", study.key)

    def studies(self, script: str) -> list[Study]:
        """The most recently used first."""
        return self._select(
            Study, "SELECT record FROM studies WHERE script = ? ORDER BY updated DESC", script
        )

    def save_step(self, kernel_key: str, name: str, step: Step) -> None:
        with self._transaction() as database:
            database.execute(
                "INSERT OR REPLACE INTO steps VALUES (?, ?, ?)", (kernel_key, name, _encode(step))
            )

    def steps(self, kernel_key: str) -> dict[str, Step]:
        with self._transaction() as database:
            rows = database.execute("SELECT name, record FROM steps WHERE kernel = ?", (kernel_key,))
            return {name: msgspec.json.decode(record, type=Step) for name, record in rows}

    def _select(self, kind: type[T], query: str, parameter: str) -> list[T]:
        with self._transaction() as database:
            rows = database.execute(query, (parameter,))
            return [msgspec.json.decode(record, type=kind) for (record,) in rows]

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        # The default journal, because write-ahead logs do not work on the network homes of clusters.
        try:
            with closing(sqlite3.connect(self.path, timeout=_BUSY_SECONDS)) as database:
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version > VERSION:
                    cause = f"{self.path} is in format {version}, and this ktui reads up to {VERSION}."
                    raise InputError(cause, "Upgrade ktui. The store was left as it is.")
                if version == 0:
                    database.executescript(_SCHEMA)
                with database:
                    yield database
        except (sqlite3.Error, msgspec.DecodeError) as error:
            next_step = "If it is damaged, move it aside; ktui then starts a new one."
            raise InputError(f"Cannot use the tuning store {self.path}: {error}.", next_step) from error


def _encode(record: object) -> str:
    return msgspec.json.encode(record).decode()
