"""Detects and classifies the numeric columns of a ratings table."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from adequa.formats.ratings.criteria import COMMON_CRITERIA, get_criterion_name
from adequa.formats.ratings.rows import ITEM_ROLES, find_generic_id_header
from adequa.formats.ratings.scales import infer_scale
from adequa.formats.ratings.summary_columns import describe_summaries, find_summaries
from adequa.formats.ratings.wide_tables import has_list_cells, split_lists
from adequa.formats.tables.mapping import IGNORE, Proposal, find_conflict
from adequa.formats.tables.reader import Table

_SAMPLE_CELLS = 200
_SAMPLE_GROUPS = 500
_MIN_REPEATED_ROWS = 4


def read_numbers(table: Table, header: str, limit: int | None = None) -> tuple[pl.Series, pl.Series]:
    """Return the first `limit` non-empty cells of the column `header` as floats, and a mask of the unparsable
    ones.
    """
    cells = table.frame[header].drop_nulls()[:limit]
    cells = split_lists(cells).explode() if has_list_cells(cells) else cells
    return replace(table, frame=cells.to_frame(header), displays={}).try_parse_numbers(header)


def is_numeric(table: Table, header: str) -> bool:
    """Return whether the first cells of a column are at least half numbers, or lists of numbers."""
    numbers, is_text = read_numbers(table, header, _SAMPLE_CELLS)
    # A common criterion counts as numeric even if most cells are text, so that those raise an error.
    return numbers.count() >= max(1, 0 if get_criterion_name(header) in COMMON_CRITERIA else is_text.sum())


def find_numeric_headers(proposal: Proposal) -> list[str]:
    """Return the headers of the numeric columns that have no role."""
    generic_id_header = find_generic_id_header(proposal)
    return [
        h
        for h in proposal.get_unassigned_headers()
        if h != generic_id_header and is_numeric(proposal.table, h)
    ]


def select_on_scale(table: Table, headers: Sequence[str], scores: Sequence[str]) -> list[str]:
    """Return those of `headers` whose numbers fit the scale of the columns `scores`, and are not flags."""
    if not headers or not scores:
        return []
    known = pl.concat(read_numbers(table, header)[0] for header in scores)
    if not known.count():
        return []
    scale, numbers = infer_scale(known), {header: read_numbers(table, header)[0] for header in headers}
    low = min(scale.low, 0)
    return [
        header
        for header, each in numbers.items()
        if each.is_between(low, scale.high).all() and (scale.high <= 1 or (each > 1).any())
    ]


def sample_groups(ids: pl.Series) -> pl.Series:
    """Return a mask of all rows of some evenly spaced `ids`. In a small table, it selects every row."""
    return ids.is_in(ids.gather_every(len(ids) // _SAMPLE_GROUPS + 1).implode()).fill_null(False)


def select_constant_per_item(proposal: Proposal, headers: Sequence[str]) -> list[str]:
    """Return those of `headers` whose value is constant within each item, or [] if too few items have several
    raters.
    """
    frame, roles = proposal.table.frame, proposal.roles
    ids = [roles[role] for role in (*ITEM_ROLES, "criterion") if role in roles]
    ids += [generic_id_header] if (generic_id_header := find_generic_id_header(proposal)) else []
    if not headers or not ids or "rater" not in roles:
        return []
    frame = frame.filter(
        sample_groups(frame[next((roles[r] for r in ("item", "segment") if r in roles), ids[-1])])
    )
    if frame.n_unique([*ids, roles["rater"]]) - frame.n_unique(ids) < _MIN_REPEATED_ROWS:
        return []
    return [header for header in headers if find_conflict(frame[ids], frame[header]) is None]


def drop_summaries(table: Table, headers: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return `headers` without the columns that are computed from the others, and a warning for each one
    dropped.
    """
    scores = pl.DataFrame({header: table.try_parse_numbers(header)[0] for header in headers})
    found = find_summaries(headers, scores.to_numpy())
    return [h for index, h in enumerate(headers) if index not in found], describe_summaries(headers, found)


def find_ambiguous_columns(proposal: Proposal, scores: Sequence[str]) -> list[str]:
    """Return the other numeric columns whose values fit the scale of the columns `scores`, regardless of
    header.

    A system or rater may be called "Gold", "Model" or "Run 2". Columns that the caller mapped, that identify
    the item, or that are needed to make rows unique are excluded.
    """
    table, roles = proposal.table, proposal.roles
    fixed = [header for role, header in roles.items() if role in (*proposal.explicit, "item", "segment")]
    fixed += [*proposal.lists.get(IGNORE, ()), *scores, find_generic_id_header(proposal) or ""]
    candidates = [
        header for header in table.visible_headers if header not in fixed and is_numeric(table, header)
    ]
    ids = {roles[role] for role in (*ITEM_ROLES, "rater") if role in roles} | {fixed[-1]} - {""}
    return [
        header
        for header in select_on_scale(table, candidates, scores)
        if header not in ids
        or (len(ids) > 1 and table.frame.n_unique([*ids - {header}]) == table.frame.height)
    ]
