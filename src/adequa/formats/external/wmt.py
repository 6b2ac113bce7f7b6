"""Reader for WMT's direct assessment files and its ranking files (two or five systems per row)."""

from itertools import takewhile

import polars as pl

from adequa.formats.external.converted_table import (
    ConvertedTable,
    add_warning,
    assign_shared_outputs,
    build_converted_table,
    index_headers,
    split_joined_systems,
)
from adequa.formats.external.input_file import InputFile
from adequa.formats.ratings.item_ids import number_distinct_rows, require_values
from adequa.formats.tables.lenient_reader import PartialTable
from adequa.formats.tables.reader import Table
from adequa.stats.ratings import Scale

_ASSESSMENT_HEADERS = {
    "rater": "workerid",
    "source_language": "inputsrc",
    "target_language": "inputtrg",
    "system": "sysid",
    "segment": "sid",
    "type": "type",
}


def read_ratings(file: InputFile) -> ConvertedTable | None:
    return convert_rankings(file.table) or convert_assessments(file.table)


def convert_assessments(table: Table) -> ConvertedTable | None:
    headers = index_headers(table)
    if not {*_ASSESSMENT_HEADERS.values(), "score", "hitid"} <= headers.keys():
        return None
    rows = pl.DataFrame(
        {column: table.get_ids(headers[header_key]) for column, header_key in _ASSESSMENT_HEADERS.items()}
    )
    rows = rows.with_columns(score=table.parse_numbers(headers["score"]), line=table.lines)
    task = table.get_ids(headers["hitid"]).replace("NA", None)
    if task.count():
        rows = rows.with_columns(assignment=rows["rater"] + ":" + task)
    partial_table, rows = split_joined_systems(PartialTable(table), rows, "segment")
    # No scale is fixed, since WMT also releases this layout with standardised scores.
    return build_converted_table(partial_table, assign_shared_outputs(rows))


def convert_rankings(table: Table) -> ConvertedTable | None:
    headers = index_headers(table)
    slots = list(
        takewhile(lambda n: {f"system{n}id", f"system{n}rank"} <= headers.keys(), range(1, len(headers)))
    )
    if len(slots) < 2:
        return None
    column_map = table.match_headers(
        {
            "rater": ("judge_id judge annotator",),
            "segment": ("src_index", "segment_id"),
            "screen": ("ranking_id",),
            "source_language": ("src_lang",),
            "target_language": ("trg_lang tgt_lang",),
        }
    )
    for name in ("rater", "segment"):
        if name not in column_map:
            return None
        require_values(table, table.get_ids(column_map[name]), column_map[name])
    shared_columns = pl.DataFrame({column: table.get_ids(header) for column, header in column_map.items()})
    shared_columns = shared_columns.with_columns(line=table.lines)
    line_id = pl.col("line").cast(pl.String)
    screen = shared_columns.select(
        pl.coalesce("screen", "line " + line_id) if "screen" in column_map else line_id
    ).to_series()
    if shared_columns.with_columns(screen=screen).drop("line").n_unique() > screen.n_unique():
        screen = number_distinct_rows(
            shared_columns.with_columns(screen=screen).drop("line")
        )  # as when files were joined
    shared_columns = shared_columns.with_columns(screen=screen)
    rows = pl.concat(shared_columns.hstack(_read_ranked_system(table, headers, n)) for n in slots).sort(
        "line", maintain_order=True
    )
    partial_table = PartialTable(table)
    is_unranked = pl.col("system").is_not_null() & pl.col("rank").is_null()
    if len(lines := rows.filter(is_unranked)["line"]):
        locations = table.format_line_numbers(table.lines.is_in(lines.implode()))
        partial_table = add_warning(partial_table, f"systems without a rank on {locations} were left out.")
    partial_table, rows = split_joined_systems(partial_table, rows.drop_nulls(["system", "rank"]), "screen")
    # Pairwise rows repeat a system's rank. Where they disagree, each row is a comparison of its own.
    is_inconsistent = (pl.col("rank").n_unique().over("screen", "system") > 1).any().over("screen")
    rows = rows.with_columns(
        screen=pl.when(is_inconsistent).then(pl.col("screen") + ":" + line_id).otherwise("screen")
    )
    rows = rows.unique(["screen", "system"], keep="first", maintain_order=True)
    max_rank = max([2.0, *rows["rank"].unique()])
    rows = rows.with_columns(criterion=pl.lit("rank"), score=-pl.col("rank")).drop("rank", "joined")
    return build_converted_table(partial_table, rows, {"rank": Scale(-max_rank, -1.0, 1.0)})


def _read_ranked_system(table: Table, headers: dict[str, str], number: int) -> pl.DataFrame:
    """Return each row's system `number` and its rank. WMT writes -1 for an unranked system."""
    header = headers[f"system{number}rank"]
    system, rank = table.get_ids(headers[f"system{number}id"]), table.parse_numbers(header).replace(-1, None)
    table.reject_rows(
        (rank < 1) | (rank > 100) | (rank != rank.round()),
        f"'{{}}' under '{header}' is not a rank. Write 1 for the best, or -1 for none.",
        table.frame[header],
    )
    require_values(
        table.filter(rank.is_not_null()), system.filter(rank.is_not_null()), headers[f"system{number}id"]
    )
    return pl.DataFrame({"system": system, "rank": rank})
