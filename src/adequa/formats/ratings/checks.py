"""Validates the ids of a ratings table, and generates rater ids if there is no rater column."""

from collections.abc import Sequence

import polars as pl

from adequa.formats.ratings.item_ids import require_values
from adequa.formats.ratings.numeric_columns import sample_groups
from adequa.formats.ratings.rows import is_non_score_header
from adequa.formats.tables.columns import split_header_words
from adequa.formats.tables.mapping import (
    IGNORE,
    Interpretation,
    MappingError,
    Proposal,
    check_one_source,
    check_one_translation,
    join_headers,
)

# Below this fraction, repeated ratings are treated as intentional repeats.
_MIN_REPEAT_SHARE = 0.1
_MAX_SUGGESTED_COLUMNS = 2
_UNKNOWN_RATER = "unknown rater "
# Headers with these words describe the text, so they are not proposed as the raters.
_CONTENT_WORDS = {"domain", "genre", "topic", "category", "comment", "comments", "note", "notes", "status"}
# Of the words for metadata, these may also name systems or parts of a test set.
_GROUP_WORDS = {"version", "run", "group", "set"}
_ROLE_DESCRIPTIONS = {
    "rater": "names the raters",
    "system": "names the systems",
    "document": "names groups with ids of their own",
    "criterion": "names the criteria",
}


def check_texts(proposal: Proposal, item_attributes: pl.DataFrame, is_real: pl.Series) -> None:
    """Raise MappingError if a segment has two sources or an item has two translations.

    `item_attributes` has each row's ids and texts. Rows where `is_real` is false are control items, which may
    have other texts.
    """
    segment = pl.coalesce("segment", "item")
    if "pair" in item_attributes.columns and item_attributes["pair"].n_unique() > 1:
        segment = pl.concat_str("pair", segment, separator=":")
    for role, ids, check in (
        ("source", segment, check_one_source),
        ("translation", "item", check_one_translation),
    ):
        if role in item_attributes.columns:
            header = proposal.roles[role]
            fallback = _build_ignore_interpretation(
                proposal, header, f"the ids are right, and {header!r} may differ"
            )
            texts = (
                item_attributes[role]
                if is_real.all()
                else item_attributes[role].zip_with(is_real, proposal.table.build_null_column())
            )
            check(proposal, item_attributes.select(ids).to_series(), texts, [fallback])


def read_raters(
    proposal: Proposal,
    item: pl.Series,
    is_scored: pl.Series,
    is_real: pl.Series,
    file_header: str | None,
) -> tuple[pl.Series, list[str]]:
    """Return each row's rater id, and warnings.

    Without a rater column, all rows get one rater if no item has two scores, and otherwise each score gets
    its own generated rater id. Raises MappingError if an unassigned column could hold the rater ids.
    """
    table, roles = proposal.table, proposal.roles
    if header := roles.get("rater"):
        rater = table.get_numeric_ids(header)
        if rater.has_nulls():
            require_values(table.filter(is_scored), rater.filter(is_scored), header)
        return rater, []
    keys = _build_keys(proposal, item=item)
    is_counted = is_scored & is_real
    repeat_count = int(is_counted.sum()) - keys.filter(is_counted).n_unique()
    if "rater" not in proposal.explicit:
        headers = _select_grouping_headers(proposal, proposal.get_unassigned_headers(), is_counted)
        if repeat_count:
            headers = _select_distinguishing_headers(proposal, headers, keys, is_counted, repeat_count)
        else:
            headers = [
                header for header in headers if header != file_header and not is_non_score_header(header)
            ]
            headers = [header for header in headers if _CONTENT_WORDS.isdisjoint(split_header_words(header))]
        interpretations = _list_interpretations(
            proposal, headers, ["rater", *_list_candidate_roles(proposal, repeat_count > 0)]
        )
        if [interpretation.columns for interpretation in interpretations] == [{"rater": file_header}]:
            return table.get_ids(file_header), [f"{table.name}: each file was read as one rater's."]
        if interpretations:
            rest = "the raters are unknown" if repeat_count else "one rater gave all scores"
            raise MappingError(
                f"{table.name} has no 'rater' column, and the column {headers[0]!r} has no role.",
                headers[0],
                [*interpretations, Interpretation(rest, {"rater": ""})],
            )
    if not repeat_count:
        warning = f"{table.name} has no rater column, so all scores were read as one rater's."
        return pl.repeat("rater", len(item), eager=True), [warning]
    warning = (
        f"{table.name} has no rater column, so each score counts as another rater's, with no known bias."
    )
    number = pl.int_range(1, len(item) + 1, eager=True)
    if "criterion" in roles:  # an item's first scores of all criteria are one rater's, and so on
        position = keys.select(pl.int_range(pl.len()).over(keys.columns)).to_series()
        number = pl.select(pl.lit(number).min().over(item, position).rank("dense")).to_series()
    return _UNKNOWN_RATER + number.cast(pl.String), [warning]


def has_unknown_raters(rater: pl.Series) -> bool:
    """Return whether `rater` holds the per-score ids that `read_raters` generates, which allow no bias
    estimate.
    """
    return len(rater) > 0 and all(part.str.starts_with(_UNKNOWN_RATER).all() for part in (rater[:1], rater))


def check_repeats(proposal: Proposal, rater: pl.Series, item: pl.Series, is_counted: pl.Series) -> None:
    """Raise MappingError if raters score items repeatedly and an unassigned column separates the repeats."""
    headers = [
        h
        for h in proposal.get_unassigned_headers()
        if not is_non_score_header(h) or _GROUP_WORDS & {*split_header_words(h)}
    ]
    if not headers:
        return
    is_counted &= sample_groups(item)
    headers = _select_grouping_headers(proposal, headers, is_counted)
    keys = _build_keys(proposal, rater=rater, item=item)
    repeat_count = int(is_counted.sum()) - keys.filter(is_counted).n_unique()
    if repeat_count < max(2, _MIN_REPEAT_SHARE * int(is_counted.sum())):
        return
    if headers := _select_distinguishing_headers(proposal, headers, keys, is_counted, repeat_count):
        interpretations = _list_interpretations(
            proposal, headers, _list_candidate_roles(proposal, has_repeats=True)
        )
        interpretations += _list_interpretations(
            proposal, headers[:1], [] if "criterion" in proposal.roles else ["criterion"]
        )
        raise MappingError(
            f"{proposal.table.name}: raters score an item once for each value of {headers[0]!r}.",
            headers[0],
            [
                *interpretations,
                _build_ignore_interpretation(
                    proposal, headers[0], "these are repeated ratings of one translation"
                ),
            ],
        )


def _build_keys(proposal: Proposal, **ids: pl.Series) -> pl.DataFrame:
    """Return a frame of `ids` plus any criterion and type columns, which distinguish intentional repeat
    ratings.
    """
    roles = [role for role in ("criterion", "type") if role in proposal.roles]
    return pl.DataFrame(ids | {role: proposal.table.frame[proposal.roles[role]] for role in roles})


def _build_ignore_interpretation(proposal: Proposal, header: str, description: str) -> Interpretation:
    return Interpretation(description, {IGNORE: join_headers([*proposal.lists.get(IGNORE, ()), header])})


def _select_grouping_headers(proposal: Proposal, headers: Sequence[str], is_counted: pl.Series) -> list[str]:
    """Return those of `headers` whose columns have no nulls and repeat their values, by ascending distinct
    count.
    """
    frame = proposal.table.frame.select(headers)
    frame = frame if is_counted.all() or not frame.width else frame.filter(is_counted)
    counts = {column.name: column.n_unique() for column in frame if not column.has_nulls()}
    return sorted(
        (h for h, count in counts.items() if 1 < count <= frame.height / 2), key=lambda h: (counts[h], h)
    )


def _select_distinguishing_headers(
    proposal: Proposal, headers: Sequence[str], keys: pl.DataFrame, is_counted: pl.Series, repeat_count: int
) -> list[str]:
    """Return those of `headers` that remove at least three quarters of the repeats when added to `keys`."""
    frame, row_count = proposal.table.frame, is_counted.sum()
    return [
        header
        for header in headers
        if row_count - keys.with_columns(frame[header].alias("#")).filter(is_counted).n_unique()
        <= repeat_count / 4
    ]


def _list_candidate_roles(proposal: Proposal, has_repeats: bool) -> list[str]:
    """Return the unassigned roles (`system`, `document`) that could distinguish rows with the same item id.

    A role is omitted if a text column already shows that those rows are the same item.
    """
    roles = proposal.roles.keys()
    system = [] if roles & {"system", "translation"} else ["system"]
    return system + (
        ["document"] if has_repeats and not roles & {"document", "source", "translation"} else []
    )


def _list_interpretations(
    proposal: Proposal, headers: Sequence[str], roles: Sequence[str]
) -> list[Interpretation]:
    return [
        Interpretation(f"{header!r} {_ROLE_DESCRIPTIONS[role]}", {role: header})
        for header in headers[:_MAX_SUGGESTED_COLUMNS]
        for role in roles
    ]
