"""Reshapes tables with several ratings in a row into one row for each rating.

The ratings may stand in a column for each rater, system or segment, or as a list in one cell.
"""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.formats.ratings.rows import find_generic_id_header
from adequa.formats.ratings.score_headers import HeaderValues
from adequa.formats.tables.columns import format_truncated_list
from adequa.formats.tables.mapping import Proposal

# Brackets, or separators that no number has: "3,5", "1 234" and the accountant's "(4)" are not lists.
_LIST = r"^\s*(\[.*\]|\(.*,.*\))\s*$|\d\s*[;|]\s*-?\d|\d,\s+-?\d|\d[, ]-?[\d.]+[, ]-?\d"
_THOUSANDS = r"^\s*-?\d{1,3}([, ]\d{3}){2,}\s*$"


def unpivot_scores(proposal: Proposal, values: HeaderValues) -> Proposal:
    """Return a proposal for a table with one row for each filled cell under the headers of `values`."""
    table, header_roles = proposal.table, list(next(iter(values.values())))
    if conflicting_roles := [role for role in header_roles if role in proposal.roles]:
        raise InputError(
            Message(
                f"{table.name}: the {conflicting_roles[0]} is given by the column "
                f"{proposal.roles[conflicting_roles[0]]!r} "
                f"and by the headers {format_truncated_list(values)}. Leave the column unused ",
                Setting("columns", {conflicting_roles[0]: ""}, "with"),
            )
        )
    added = {role: f"#{role}" for role in (*header_roles, "score")}
    shared_columns = table.frame.drop(*values, *added.values(), strict=False).with_columns(
        table.lines.alias("#line"), pl.int_range(pl.len()).alias("#row")
    )
    roles = {role: header for role, header in proposal.roles.items() if header not in values} | added
    # Each row of a grid is one response to a form. Without ids, each row of other tables is one text.
    row_role = "rater" if "segment" in header_roles else "segment" if "system" in header_roles else "item"
    has_ids = roles.keys() & {"item", "segment", "source"} or find_generic_id_header(proposal)
    if row_role not in roles and (row_role == "rater" or not has_ids):
        number = pl.format("respondent {}" if row_role == "rater" else "{}", pl.col("#row") + 1)
        shared_columns, roles[row_role] = (
            shared_columns.with_columns(number.alias(f"#{row_role}")),
            f"#{row_role}",
        )
    # Beside the scores of a system, a column with that system's name holds its translations.
    texts = {each.get("system", "") for each in values.values()}
    if "translation" not in roles and texts <= {*proposal.get_unassigned_headers()} - {*values}:
        roles["translation"] = "#translation"
    parts = [
        shared_columns.with_columns(
            *(pl.lit(value).alias(added[role]) for role, value in each.items()),
            *([pl.col(each["system"]).alias("#translation")] if "#translation" in roles.values() else []),
            table.parse_numbers(header).cast(pl.String).alias("#score"),
        )
        for header, each in values.items()
    ]
    rows = (
        pl.concat(parts)
        .drop(texts if "#translation" in roles.values() else ())
        .sort("#row", maintain_order=True)
    )
    # An empty cell is no rating. A row without any score is kept once for each item that it describes.
    item = ["#row", *(added[role] for role in ("system", "segment") if role in added)]
    is_unrated = pl.col("#score").is_null().all().over("#row") & pl.struct(item).is_first_distinct()
    if rows["#score"].has_nulls():
        rows = rows.filter(pl.col("#score").is_not_null() | is_unrated)
    return replace(
        proposal, table=replace(table, frame=rows.drop("#line", "#row"), lines=rows["#line"]), roles=roles
    )


def has_list_cells(cells: pl.Series) -> bool:
    """Return whether `cells` are lists, such as "[70, 80]" or "4; 5". One stray "4;5" is a typing error."""
    sample = cells.drop_nulls().head(200)
    is_list = sample.str.contains(_LIST) & ~sample.str.contains(_THOUSANDS)
    return 2 * is_list.sum() >= len(sample) > 0


def split_lists(cells: pl.Series) -> pl.Series:
    """Split `cells` into lists of strings. If any cell has ";" or "|", commas are decimal separators."""
    cells = cells.str.strip_chars(" \t\r\n[]()")
    separator = (
        r"[;|]" if cells.str.contains("[;|]").any() else "," if cells.str.contains(",").any() else r"\s+"
    )
    entries = cells.str.replace_all(separator, "\x1f").str.split("\x1f")
    return entries.list.eval(pl.element().str.strip_chars(" \t\r\n'\"").replace("", None))


def explode_lists(proposal: Proposal, score_headers: Sequence[str]) -> Proposal:
    """Return a proposal for a table with one row for each entry of the lists under `score_headers`.

    A rater column of lists is split likewise, and must have one entry for each score.
    """
    table = proposal.table
    lists = {header: split_lists(table.frame[header]) for header in score_headers}
    sizes = pl.select(pl.max_horizontal(1, *(each.list.len() for each in lists.values()))).to_series()
    if (rater := proposal.roles.get("rater")) and table.frame[rater].str.contains(r"[\[;|,]").any():
        lists[rater] = split_lists(table.frame[rater])
        table.reject_rows(
            lists[rater].list.len() != sizes,
            f"the list under {rater!r} has {{}} entries, but there are {{}} scores. Give each score a rater.",
            lists[rater].list.len(),
            sizes,
        )
    index = pl.DataFrame({"size": sizes}).select(pl.int_ranges("size").alias("entry")).with_row_index("row")
    index = index.explode("entry")
    frame = table.frame[index["row"]].with_columns(
        each.gather(index["row"]).list.get(index["entry"], null_on_oob=True).alias(header)
        for header, each in lists.items()
    )
    return replace(proposal, table=replace(table, frame=frame, lines=table.lines.gather(index["row"])))
