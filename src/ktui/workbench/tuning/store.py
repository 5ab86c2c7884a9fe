"""The SQLite store of trials. Each is committed as it arrives, so a killed sweep loses none."""

import json
import sqlite3
import time
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import msgspec

from ktui.analysis.share.soundness import check_trial
from ktui.model.tuning import Step, Study, Trial, digest
from ktui.storage.databases import transaction
from ktui.storage.folders import data_folder

VERSION = 2
"""Version 1 has the same tables. Its trials have no fingerprint, and no check of theirs is `partial`."""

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
        query = "SELECT arguments, record FROM trials WHERE study = ? ORDER BY rowid"
        with self._transaction() as database:
            return [_trial(*row) for row in database.execute(query, (study.key,))]

    def studies(self, script: str) -> list[Study]:
        """The most recently used first."""
        with self._transaction() as database:
            rows = database.execute(
                "SELECT record FROM studies WHERE script = ? ORDER BY updated DESC", (script,)
            )
            return [msgspec.json.decode(record, type=Study) for (record,) in rows]

    def save_step(self, kernel_key: str, name: str, step: Step) -> None:
        with self._transaction() as database:
            database.execute(
                "INSERT OR REPLACE INTO steps VALUES (?, ?, ?)", (kernel_key, name, _encode(step))
            )

    def steps(self, kernel_key: str) -> dict[str, Step]:
        with self._transaction() as database:
            rows = database.execute("SELECT name, record FROM steps WHERE kernel = ?", (kernel_key,))
            return {name: msgspec.json.decode(record, type=Step) for name, record in rows}

    def _transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(self.path, "tuning store", VERSION, _SCHEMA)


def _trial(key: str, record: str) -> Trial:
    trial = msgspec.json.decode(record, type=Trial)
    if "Infinity" in key or "NaN" in key:
        # The record has null for these, and the key has them as they were.
        exact = dict(json.loads(key))
        config, arguments = (
            {name: exact.get(name, value) for name, value in values.items()}
            for values in (trial.config, trial.arguments)
        )
        trial = replace(trial, config=config, arguments=arguments)
    check_trial(trial)
    return trial


def _encode(record: object) -> str:
    return msgspec.json.encode(record).decode()
