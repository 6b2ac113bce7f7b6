"""Schema migrations. Revisions are the numbered files in `versions/`."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from adequa.errors import StoreError
from adequa.studies.store.schema import metadata

if TYPE_CHECKING:
    from alembic.config import Config

_MIGRATIONS_DIRECTORY = Path(__file__).parent
# The modules that declare tables in addition to those of `store.schema`.
TABLE_MODULES = (
    "adequa.studies.kinds.chat.tables",
    "adequa.studies.history.tables",
    "adequa.studies.jobs.tables",
    "adequa.studies.media.tables",
    "adequa.studies.projects.tables",
    "adequa.studies.kinds.rating.tables",
    "adequa.studies.recruiting.tables",
    "adequa.studies.machine_translation.tables",
    "adequa.studies.scoring.tables",
    "adequa.studies.kinds.translation.tables",
)


def is_schema_current(connection: sa.Connection) -> bool:
    """Return whether the schema is at the latest revision. Raise StoreError for an unknown revision.

    It does not import Alembic, which would slow the start of every command.
    """
    if not sa.inspect(connection).has_table("alembic_version"):
        return False
    known_revisions = sorted(path.name[:4] for path in (_MIGRATIONS_DIRECTORY / "versions").glob("[0-9]*.py"))
    stored_revision = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    if stored_revision not in known_revisions:
        raise StoreError("This database was written by a newer adequa. Upgrade adequa to open it.")
    return bool(stored_revision == known_revisions[-1])


def load_full_metadata() -> sa.MetaData:
    for module_name in TABLE_MODULES:
        import_module(module_name)
    return metadata


def build_alembic_config(connection: sa.Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS_DIRECTORY).replace("%", "%%"))
    return config


def upgrade_schema(connection: sa.Connection) -> None:
    from alembic import command

    command.upgrade(build_alembic_config(connection), "head")
