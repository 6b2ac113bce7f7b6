"""Reads a list of annotators: their names, quotas, and the documents or domains that they are limited to."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from adequa.errors import InputError, LimitError
from adequa.formats.tables.columns import Synonyms, format_truncated_list, get_known_headers
from adequa.formats.tables.reader import Table, TableSource, read_table
from adequa.limits import MAX_INVITATIONS

MAX_QUOTA = 10**9

_SYNONYMS: Synonyms = {
    "first_name": ("given_name forename",),
    "last_name": ("surname family_name",),
    "name": (
        "names full_name annotator_name rater_name reviewer_name",
        "annotator annotators rater reviewer linguist evaluator translator person",
        "user username user_name user_id annotator_id",
        "email e_mail email_address",
    ),
    "quota": ("quotas workload", "ratings max_ratings translations items limit"),
    "documents": ("document docs doc document_id document_ids doc_id doc_ids",),
    "domains": ("domain",),
}
_OTHER_QUOTA_UNITS = ("word", "hour", "minute", "doc", "page", "char", "%", "percent")
_GROUPED_INTEGER = r"^[1-9][0-9]{0,2}([,.'’\s][0-9]{3})+$"


@dataclass(frozen=True)
class AnnotatorEntry:
    """An annotator to invite. One element of `documents` or `domains` may list several names."""

    name: str
    quota: int | None = None
    documents: tuple[str, ...] = ()
    domains: tuple[str, ...] = ()

    @property
    def has_limits(self) -> bool:
        return self.quota is not None or bool(self.documents or self.domains)


def normalize_name(name: str) -> str:
    """Return a comparison key for `name` that ignores letter case, spacing and Unicode composition."""
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold())


def read_annotators(
    source: TableSource, columns: Mapping[str, str] | None = None
) -> tuple[list[AnnotatorEntry], list[str]]:
    """Return the annotators in `source`, and warnings. Rows with the same name are merged.

    Raises InputError for a row without a name, and for a quota that is invalid or contradicts an earlier row.
    """
    table = read_table(source, get_known_headers(_SYNONYMS, columns))
    headers = table.match_headers(_SYNONYMS, columns)
    if table.frame.height > 20 * MAX_INVITATIONS:
        raise LimitError(f"{table.name} has more than {20 * MAX_INVITATIONS:,} rows. Split the list.")
    names, quotas = _read_names(table, headers), _read_quotas(table, headers.get("quota"))
    documents, domains = (table.get_texts(headers.get(role)) for role in ("documents", "domains"))
    frame = pl.DataFrame({"name": names, "quota": quotas, "documents": documents, "domains": domains})
    is_total = names.str.contains(r"(?i)^(grand )?(total|sum)s?:?$").fill_null(False)
    has_limits = quotas.is_not_null() | documents.is_not_null() | domains.is_not_null()
    table.reject_rows(names.is_null() & has_limits, "the annotator's name is missing. Fill it in.")
    entries: dict[str, AnnotatorEntry] = {}
    for index, (name, quota, document_cell, domain_cell) in enumerate(frame.iter_rows()):
        if name is None or is_total[index]:
            continue
        entry = entries.get(normalize_name(name), AnnotatorEntry(name, quota))
        if quota and entry.quota not in (None, quota):
            raise InputError(
                f"{table.format_location(index)}: {name} has the quota {quota:,} here and {entry.quota:,} in "
                "an earlier row. Give one quota, or different names to different people."
            )
        entries[normalize_name(name)] = replace(
            entry,
            quota=quota or entry.quota,
            documents=(*entry.documents, *filter(None, [(document_cell or "").strip()])),
            domains=(*entry.domains, *filter(None, [(domain_cell or "").strip()])),
        )
    warnings = list(table.warnings)
    if unused := [header for header in table.visible_headers if header not in headers.values()]:
        warnings.append(f"{table.name}: these columns are not used: {format_truncated_list(unused)}.")
    return list(entries.values()), warnings


def _read_names(table: Table, headers: Mapping[str, str]) -> pl.Series:
    roles = [role for role in ("first_name", "last_name") if role in headers]
    roles = roles if len(roles) == 2 or "name" not in headers else ["name"]
    if not roles:
        raise table.build_missing_column_error("name")
    parts = pl.DataFrame({role: table.get_ids(headers[role]) for role in roles})
    return parts.select(pl.concat_str(roles, separator=" ", ignore_nulls=True).replace("", None)).to_series()


def _read_quotas(table: Table, header: str | None) -> pl.Series:
    if header is None:
        return table.build_null_column(pl.Int64)
    if any(unit in header.lower() for unit in _OTHER_QUOTA_UNITS):
        raise InputError(
            f"{table.name}: a quota counts translations to rate, and the column {header!r} names another "
            "unit. Convert its values, and rename it to 'quota'."
        )
    # A quota is an integer, so a separator before three digits cannot be a decimal mark.
    cell = pl.col(header).str.strip_chars()
    ungrouped = pl.when(cell.str.contains(_GROUPED_INTEGER)).then(cell.str.replace_all("[^0-9]", ""))
    quotas = replace(table, frame=table.frame.with_columns(ungrouped.otherwise(cell))).parse_numbers(header)
    text = table.frame[header]
    table.reject_rows(
        (quotas < 1) | (quotas > MAX_QUOTA) | (quotas % 1 != 0) | text.str.contains("%", literal=True),
        f"the quota {{}} is not a whole number from 1 to {MAX_QUOTA:,}. Correct it, or leave the cell empty.",
        text,
    )
    return quotas.cast(pl.Int64)
