"""The input files of a study."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath

import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.formats.items.deliveries import read_deliveries
from adequa.formats.items.multiple_files import read_item_files
from adequa.formats.items.reader import read_items_from_lines
from adequa.formats.tables.source import Source, Upload, get_source_name
from adequa.limits import MAX_ID_CHARS
from adequa.studies.roles import Role


def is_study_file(source: Source) -> bool:
    return get_source_name(source).lower().endswith(".toml")


@dataclass(frozen=True)
class InputFiles:
    """The sources of a study's items: tables, or line-aligned text files."""

    table: Source | None = None
    source: Source | None = None
    systems: Mapping[str, Source] = field(default_factory=dict)
    reference: Source | None = None
    documents: Source | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    # Additional files, keyed by the names in the kind's `file_keys`.
    files: Mapping[str, Source] = field(default_factory=dict)
    # Files of the same upload, which the other files may refer to by name.
    uploads: Mapping[str, Upload] = field(default_factory=dict)
    # Called with the number of texts that an engine has translated since the last call.
    on_progress: Callable[[int], object] = lambda count: None
    # Files of automatic scores, for a rating study.
    metrics: Sequence[Source] = ()
    # Tables that are read together with `table`.
    more_tables: Sequence[Source] = ()
    # The role of the requester who supplies the files. Only an owner may have paid services process them.
    role: Role = Role.OWNER
    # Empty, or the vendor of each of `tables`.
    vendors: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.more_tables and (study_files := [*filter(is_study_file, self.tables)]):
            raise InputError(
                f"{get_source_name(study_files[0])} is a study file, so it cannot go with further tables. "
                "List them under its key `items`."
            )

    @property
    def tables(self) -> list[Source]:
        return [] if self.table is None else [self.table, *self.more_tables]

    @property
    def has_items(self) -> bool:
        return bool(self.table or self.source or self.systems or self.reference or self.documents)

    def add_vendor_files(self, files: Sequence[tuple[str, Source]]) -> "InputFiles":
        """Return a copy whose tables are `files`, each a vendor's name and a file. Raises InputError."""
        if not files:
            return self
        if self.table is not None:
            raise InputError(
                Message(
                    "Name the vendor of every file or of none, ", Setting("vendor", preposition="with"), "."
                )
            )
        names = [" ".join(name.split()) for name, _ in files]
        if not all(0 < len(name) <= MAX_ID_CHARS and name.isprintable() for name in names):
            raise InputError(f"A vendor's name has 1 to {MAX_ID_CHARS} printable characters.")
        return replace(self, table=files[0][1], more_tables=[file for _, file in files[1:]], vendors=names)

    def resolve_reference(self, file: Source, path: str) -> Source:
        """Return the file that `file` refers to as `path`.

        An upload can refer only to other uploads, never to the disk. Raises InputError if that is missing.
        """
        path = path.replace("\\", "/")
        if not isinstance(file, Upload):
            return Path(file).parent / path
        if (upload := self.uploads.get(PurePath(path).name)) is None:
            raise InputError(f"it names the file {path!r}. Upload that file together with it.")
        return upload

    def reject_unused_files(self, names: tuple[str, ...], kind: str) -> "InputFiles":
        """Return `self`, or raise InputError if it has a file that a study of `kind` does not read."""
        unused = self.files.keys() - set(names)
        if self.metrics and kind != "rating":
            unused.add("metrics")
        if unused:
            raise InputError(
                Message(
                    f"A {kind} study has no use for ",
                    Setting(min(unused)),
                    ". Check the study's ",
                    Setting("kind"),
                    ".",
                )
            )
        return self

    def read_translations(self, is_localisation: bool = False) -> pl.DataFrame:
        if self.table is not None and (self.source or self.systems or self.reference or self.documents):
            raise InputError("Give either a table of items or text files, not both.")
        if self.table is not None and (is_localisation or self.vendors):
            return read_deliveries(self.tables, self.vendors, self.columns, is_localisation)
        if self.table is not None:
            return read_item_files(self.tables, self.columns)
        if self.source is None and self.systems:
            raise InputError("Give the source file too. Its lines tell which segment each translation is of.")
        if self.source is None or not self.systems:
            raise InputError("Give a source file and at least one system's translation, or a table of items.")
        return read_items_from_lines(self.source, self.systems, self.reference, self.documents)
