"""The database: SQLite by default, PostgreSQL when several servers share the studies."""

from sqlalchemy import Connection

from adequa.studies.store.backends import get_home_directory
from adequa.studies.store.compiled import CompiledStatement, pipeline_writes
from adequa.studies.store.database import Store, Transaction, VersionChangedError

__all__ = [
    "CompiledStatement",
    "Connection",
    "Store",
    "Transaction",
    "VersionChangedError",
    "get_home_directory",
    "pipeline_writes",
]
