"""Column mapping: assigns roles such as `system` or `score` to a table's columns, and validates the
assignment.

A reader builds a `Proposal` from known headers and the caller's `columns`, then runs the checks that apply to
it. A failed check raises `MappingError`, which lists each possible `Interpretation` with the options that
select it.
"""

import csv
import io
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.formats.tables.columns import Synonyms, find_header
from adequa.formats.tables.reader import Table

# The role of columns that the caller excludes, as in {"ignore": "Notes,Old draft"}.
IGNORE = "ignore"
# Roles whose value is a list of headers, written as one row of CSV.
LIST_ROLES = (IGNORE, "systems", "raters")
_MAX_SUGGESTED_COLUMNS = 3


@dataclass(frozen=True)
class Interpretation:
    """One possible column mapping of an ambiguous table, with the options that select it.

    `description` completes "If ...", as in "'provider' names the systems". `columns` maps roles to headers;
    `options` holds other keyword arguments, such as `lower_is_better=True`.
    """

    description: str
    columns: Mapping[str, str] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)

    def get_settings(self) -> list[Setting]:
        """Return `columns` and `options` as `Setting` objects, for use in an error message."""
        columns = [Setting("columns", dict(self.columns))] if self.columns else []
        return [*columns, *(Setting(name, value) for name, value in self.options.items())]


class MappingError(InputError):
    """Raised if a table's column mapping is ambiguous, or is contradicted by its data.

    `problem` names the file and the cause, and `column` is the header concerned. The message is `problem`,
    followed by one line for each possible `Interpretation` with the settings that select it.
    """

    reason = "ambiguous"

    def __init__(self, problem: str, column: str | None, interpretations: Sequence[Interpretation]) -> None:
        self.problem, self.column, self.interpretations = problem, column, tuple(interpretations)
        lines = (
            Message(f"\nIf {each.description}, use: ", *each.get_settings()) for each in self.interpretations
        )
        super().__init__(Message(problem, *lines))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problem, self.column, self.interpretations), {"args": self.args}


def join_headers(headers: Iterable[str]) -> str:
    """Format headers as the value of a list role: one row of CSV."""
    row = io.StringIO()
    csv.writer(row).writerow(headers)
    return row.getvalue().rstrip("\r\n")


def split_names(value: str) -> list[str]:
    """Parse `value`, one row of CSV, and return its non-empty cells."""
    rows = csv.reader(io.StringIO(value, newline=""), skipinitialspace=True)
    return [name for row in rows for name in row if name]


def split_headers(table: Table, value: str) -> list[str]:
    """Return the headers of `table` that are listed in `value`, which is one header or one row of CSV.

    Raises InputError if a name matches no header.
    """
    if value in table.frame.columns:
        return [value]
    headers = (find_header(table.name, table.frame.columns, name) for name in split_names(value))
    return list(dict.fromkeys(headers))


@dataclass(frozen=True)
class Proposal:
    """A proposed assignment of roles, such as `system` or `score`, to the columns of `table`.

    `roles` maps a role to one header, and `lists` maps each of `LIST_ROLES` that is set to its headers.
    `explicit` holds the roles that the caller set, including those set to no column.
    """

    table: Table
    roles: Mapping[str, str]
    lists: Mapping[str, Sequence[str]] = field(default_factory=dict)
    explicit: Collection[str] = ()

    def get_unassigned_headers(self) -> list[str]:
        """Return the headers that have no role and are not ignored, in the table's order."""
        assigned = {*self.roles.values(), *(header for each in self.lists.values() for header in each)}
        return [header for header in self.table.frame.columns if header not in assigned]

    def assign_roles(self, **headers: str | None) -> "Proposal":
        """Return a copy with the role assignments in `headers`. A value of None unassigns that role."""
        roles = {role: header for role, header in self.roles.items() if header not in headers.values()}
        return replace(self, roles={role: header for role, header in (roles | headers).items() if header})


def propose_roles(
    table: Table,
    synonyms: Synonyms,
    columns: Mapping[str, str] | None = None,
    list_roles: Collection[str] = (),
    unmatched_headers: Collection[str] = (),
) -> Proposal:
    """Return a Proposal that assigns roles first from `columns`, then by the known headers in `synonyms`.

    `list_roles` are the `LIST_ROLES` that the reader accepts besides `ignore`. A header in one of those lists
    gets no other role, so a system may be called "Reference". `unmatched_headers` get a role only from
    `columns`.
    """
    normalized_columns = {role.strip().lower(): value for role, value in (columns or {}).items()}
    lists = {
        role: split_headers(table, normalized_columns[role])
        for role in (IGNORE, *list_roles)
        if role in normalized_columns
    }
    single_columns = {
        role: value for role, value in (columns or {}).items() if role.strip().lower() not in lists
    }
    explicit_headers = {
        find_header(table.name, table.frame.columns, value) for value in single_columns.values() if value
    }
    excluded_headers = {
        header for headers in (*lists.values(), unmatched_headers) for header in headers
    } - explicit_headers
    roles = replace(table, frame=table.frame.drop(excluded_headers)).match_headers(synonyms, single_columns)
    explicit = {*normalized_columns, *(role for role, header in roles.items() if header in explicit_headers)}
    return Proposal(table, roles, lists, frozenset(explicit))


def find_conflict(keys: pl.DataFrame, values: pl.Series) -> tuple[int, int] | None:
    """Return the indexes of the first two rows with equal `keys` and different non-null `values`."""
    frame = pl.DataFrame([column.alias(str(index)) for index, column in enumerate(keys)])
    rows = frame.with_columns(value=values).with_row_index().drop_nulls("value")
    # Comparing hashes is several times faster, and handles the common case of no conflict.
    key_hashes = rows[frame.columns[0]].hash() if frame.width == 1 else rows[frame.columns].hash_rows()
    if key_hashes.n_unique() == (key_hashes ^ rows["value"].hash(1)).n_unique():
        return None
    differs = rows.select(pl.col("value") != pl.col("value").first().over(frame.columns)).to_series()
    later = differs.arg_true()[0]
    earlier = rows.select(pl.col("index").first().over(frame.columns)).to_series()
    return earlier[later], rows["index"][later]


def find_separating_columns(proposal: Proposal, keys: pl.DataFrame, values: pl.Series) -> list[str]:
    """Return the unassigned headers that, added to `keys`, leave each key with a single one of `values`.

    The headers are sorted by their number of distinct values, and limited to `_MAX_SUGGESTED_COLUMNS`.
    """
    frame = proposal.table.frame
    headers = [
        header
        for header in proposal.get_unassigned_headers()
        if not frame[header].has_nulls()
        and not frame[header].is_unique().all()
        and find_conflict(keys.with_columns(frame[header].alias("#")), values) is None
    ]
    return sorted(headers, key=lambda header: (frame[header].n_unique(), header))[:_MAX_SUGGESTED_COLUMNS]


def check_one_translation(
    proposal: Proposal, item: pl.Series, translation: pl.Series, fallback: Sequence[Interpretation] = ()
) -> None:
    """Raise MappingError if one `item` id has two different values of `translation`.

    The interpretations in `fallback` are appended to those in the error.
    """
    role = "document" if "system" in proposal.roles else "system"
    _check_one_text(proposal, "item", item, "translation", translation, role, fallback)


def check_one_source(
    proposal: Proposal, segment: pl.Series, source: pl.Series, fallback: Sequence[Interpretation] = ()
) -> None:
    """Raise MappingError if one `segment` id has two different values of `source`.

    The interpretations in `fallback` are appended to those in the error.
    """
    _check_one_text(proposal, "segment", segment, "source", source, "document", fallback)


def _check_one_text(
    proposal: Proposal,
    id_role: str,
    ids: pl.Series,
    text_role: str,
    texts: pl.Series,
    separating_role: str,
    fallback: Sequence[Interpretation],
) -> None:
    keys = ids.to_frame("id")
    if ids.has_nulls():
        texts = texts.zip_with(ids.is_not_null(), proposal.table.build_null_column())
    if find_conflict(keys, texts) is None:
        return
    texts = texts.str.normalize("NFC").str.replace_all(r"\s+", " ").str.strip_chars().replace("", None)
    if (conflict := find_conflict(keys, texts)) is None:
        return
    table, (earlier, later) = proposal.table, conflict
    meaning = "names the systems" if separating_role == "system" else "names groups with ids of their own"
    headers = [] if separating_role in proposal.roles else find_separating_columns(proposal, keys, texts)
    interpretations = [
        Interpretation(f"{header!r} {meaning}", {separating_role: header}) for header in headers
    ]
    header = proposal.roles.get(text_role)
    problem = (
        f"{table.format_location(later)}: {id_role} {ids[later]!r} has another {text_role} under {header!r} "
        f"than on {table.unit} {table.lines[earlier]}."
    )
    if not interpretations:
        problem += f" Correct the text, or give each {id_role} its own id."
    raise MappingError(problem, headers[0] if headers else header, [*interpretations, *fallback])


def check_columns_assigned(
    proposal: Proposal,
    headers: Sequence[str],
    content: str,
    interpretations: Sequence[Interpretation],
) -> None:
    """Raise MappingError if any of `headers` has no role in `proposal`.

    `content` describes those columns in the message, such as "scores". The error lists `interpretations`,
    then one that ignores the columns.
    """
    unassigned = proposal.get_unassigned_headers()
    if not (unmapped_headers := [header for header in headers if header in unassigned]):
        return
    names = ", ".join(map(repr, unmapped_headers[:12])) + (", ..." if len(unmapped_headers) > 12 else "")
    subject = f"the columns {names}" if len(unmapped_headers) > 1 else f"the column {names}"
    ignored = join_headers([*proposal.lists.get(IGNORE, ()), *unmapped_headers])
    raise MappingError(
        f"{proposal.table.name}: {subject} may hold {content}, and no header or option gives "
        f"{'their' if len(unmapped_headers) > 1 else 'its'} role.",
        unmapped_headers[0],
        [*interpretations, Interpretation(f"{subject} should be left unused", {IGNORE: ignored})],
    )


def check_direction_known(table: Table, header: str, lower_is_better: bool | None) -> bool:
    """Return `lower_is_better` for the scores under `header`. Raises MappingError if it is None."""
    if lower_is_better is not None:
        return lower_is_better
    subject = f"the header {header!r} does" if header else "the headers do"
    raise MappingError(
        f"{table.name}: {subject} not say whether high or low scores are better.",
        header or None,
        [
            Interpretation("higher is better, as for quality ratings", options={"lower_is_better": False}),
            Interpretation(
                "lower is better, as for ranks, errors or penalties", options={"lower_is_better": True}
            ),
        ],
    )
