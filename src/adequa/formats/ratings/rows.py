"""Column roles of a ratings table, and the row types and extra columns of its rows."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import polars as pl

from adequa.formats.ratings.criteria import has_criterion_names
from adequa.formats.ratings.direction import is_measure_header
from adequa.formats.tables.columns import Synonyms, get_known_headers, normalize_header, split_header_words
from adequa.formats.tables.mapping import Proposal, propose_roles
from adequa.formats.tables.reader import UNNAMED, Table
from adequa.stats.ratings import ROW_SCHEMA, ROW_TYPES

# The list role of a workbook's hidden columns, which are never proposed for anything.
HIDDEN = "hidden"
# The roles that together say which item a row is about.
ITEM_ROLES = (
    *("item", "system", "segment", "document", "source", "translation"),
    *("pair", "source_language", "target_language"),
)
TEXT_ROLES = ("source", "translation", "reference")
_GENERIC_ID_HEADERS = ("task task_id sample sample_id example example_id sentence", "id")
# A header with one of these words describes the row or is a machine's score, so it holds no ratings.
_METADATA_WORDS = frozenset(
    "id no nr number index idx row line unnamed position pos order rank block batch hit assignment task "  # noqa: SIM905
    "session round trial run page set group wave campaign version attempt time timestamp date year start end "
    "duration seconds secs sec ms minutes elapsed created updated age count n length len words chars tokens "
    "qc passed is flag weight confidence pay reward cost bleu chrf ter comet bleurt metric screen".split()
)
_SUMMARY_WORDS = {"mean", "average", "avg", "median", "total", "sum", "sd", "std", "z", "agreement"}
_TYPES = {
    **dict.fromkeys(("", "system", "sys", "tgt", "target", "mt"), "SYSTEM"),
    **dict.fromkeys(("repeat", "chk", "check"), "REPEAT"),
    **dict.fromkeys(("ref", "reference"), "REF"),
    **dict.fromkeys(("badref", "bad", "badreference", "degraded"), "BAD_REF"),
}


def propose_rating_roles(table: Table, synonyms: Synonyms, columns: Mapping[str, str]) -> Proposal:
    """Return a Proposal that assigns roles by header, except where the cell contents contradict the header.

    The role `score` is assigned only from `columns`; otherwise the module `score_columns` selects it.
    """
    # Numbers under "Reference" or "MT" are a system's scores, not texts.
    text_keys = {*map(normalize_header, get_known_headers({role: synonyms[role] for role in TEXT_ROLES}))}
    unmatched = [
        h
        for h in table.frame.columns
        if normalize_header(h) in text_keys and _has_only_numbers(table.frame[h])
    ]
    proposal = propose_roles(table, synonyms, {"score": "", **columns}, ("systems", "raters"), unmatched)
    explicit = {role for role in proposal.explicit if role != "score" or role in columns}
    role_headers = dict(proposal.roles)
    guessed = {role: table.frame[header] for role, header in role_headers.items() if role not in explicit}
    if "criterion" in guessed and not guessed["criterion"].count():
        del role_headers["criterion"]
    may_be_text = (
        "output" in guessed
        and "translation" not in role_headers
        and normalize_header(role_headers["output"]) == "output"
    )
    if may_be_text and (
        "source" in role_headers or guessed["output"].str.contains(r"\S\s+\S|[^\x00-\x7f]").any()
    ):
        role_headers["translation"] = role_headers.pop("output")
    sides = {"source": "source_language", "translation": "target_language"}
    if all(name in guessed and _has_language_codes(guessed[name]) for name in sides):
        role_headers |= {language: role_headers.pop(name) for name, language in sides.items()}
    if "type" in guessed and not any(
        _TYPES.get(normalize_header(each)) for each in guessed["type"].drop_nulls().unique()
    ):
        role_headers.pop("type", None)  # for example, a genre
    if "metric" in guessed and not table.try_parse_numbers(guessed["metric"].name)[0].count():
        role_headers.pop("metric", None)
    if "gold" in guessed and _is_flag_column(table, role_headers["gold"]):
        del role_headers["gold"]
    named = {*role_headers.values(), *(header for each in proposal.lists.values() for header in each)}
    hidden = [header for header in table.frame.columns if header in table.hidden_columns - named]
    proposal = replace(
        proposal, roles=role_headers, lists={**proposal.lists, HIDDEN: hidden}, explicit=explicit
    )
    if "criterion" not in {*role_headers, *explicit}:
        candidates = [
            *(role_headers[role] for role in ("type", "metric") if role in role_headers),
            *proposal.get_unassigned_headers(),
        ]
        header = next((header for header in candidates if has_criterion_names(table.frame[header])), None)
        return proposal.assign_roles(criterion=header)
    return proposal


def is_non_score_header(header: str, *, is_beside_scores: bool = True) -> bool:
    """Return whether `header` names a column that holds no ratings, such as "seconds" or "BLEU".

    "Mean", "rank" and "error count" count as metadata only if `is_beside_scores` (the table has other score
    columns).
    """
    matches = (_METADATA_WORDS | (_SUMMARY_WORDS if is_beside_scores else set())).intersection(
        split_header_words(header)
    )
    if not is_beside_scores and is_measure_header(header):
        matches -= {"rank", "ter", "count", "number", "n", "no", "nr", "words"}
    return bool(matches) or header.startswith(UNNAMED) or not normalize_header(header)[:1].isalnum()


def find_generic_id_header(proposal: Proposal, *groups: str) -> str | None:
    """Return a header such as "task" or "id" that names the items of a table without other ids.

    `groups` are further headers to accept, separated by spaces.
    """
    if proposal.roles.keys() & {"item", "segment"}:
        return None
    frame = proposal.table.frame.select(proposal.get_unassigned_headers())
    return (
        replace(proposal.table, frame=frame)
        .match_headers({"item": (*_GENERIC_ID_HEADERS, *groups)})
        .get("item")
    )


def _has_only_numbers(column: pl.Series) -> bool:
    cells = column.drop_nulls().head(1000)
    return len(cells) > 0 and cells.str.contains(r"^\s*-?\d{1,3}([.,]\d+)?\s*$").all()


def _has_language_codes(column: pl.Series) -> bool:
    is_code = column.str.contains(r"^[a-z]{2,3}([-_][A-Za-z]{2,4})?$")
    return bool(is_code.all()) and 2 * column.n_unique() <= len(column)


def _is_flag_column(table: Table, header: str) -> bool:
    """Return whether the column under `header` holds boolean flags rather than scores."""
    numbers, _ = table.try_parse_numbers(header)
    return not numbers.count() or (not numbers.has_nulls() and set(numbers.unique()) in ({0}, {0, 1}))


def parse_row_types(table: Table, header: str | None) -> pl.Expr:
    if header is None:
        return pl.lit("SYSTEM")  # a literal is stored once, not per row
    raw_types = table.get_ids(header).fill_null("")
    type_by_text = {each: _TYPES.get(normalize_header(each)) for each in raw_types.unique()}
    types = raw_types.replace_strict(type_by_text, return_dtype=pl.String)
    table.reject_rows(
        types.is_null(),
        f"the type '{{}}' is not one of {', '.join(ROW_TYPES)}. Correct it, or rename the column '{header}'.",
        raw_types,
    )
    return pl.lit(types)


def get_extra_columns(table: Table, used: Collection[str], seconds: str | None) -> list[pl.Series]:
    """Return the columns not in `used` as text under their own headers, plus `seconds` as numbers."""
    extra_columns = [
        column.alias(table.get_unique_column_name(column.name, (*ROW_SCHEMA, "pair")))
        for column in table.frame
        if column.name not in used and column.name != "seconds"
    ]
    return (
        [table.try_parse_numbers(seconds)[0].alias("seconds"), *extra_columns] if seconds else extra_columns
    )
