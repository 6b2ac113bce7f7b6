"""Reader for the .seg.score files of mt-metrics-eval: one block per system, with one score per segment."""

import re

import polars as pl

from adequa.errors import InputError
from adequa.formats.external.converted_table import (
    ConvertedTable,
    add_line_column,
    build_converted_table,
    build_partial_table,
)
from adequa.formats.tables.source import DecodedFile, split_lines

_LINE = re.compile(r"\s*(\S+)[ \t]+(None|[-+]?[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?)\s*")


def read_segment_scores(file: DecodedFile) -> ConvertedTable | None:
    """Read a .seg.score file, or return None for another format.

    A segment's id is its 1-based index in the system's block, as in a study made from text files. Raises
    InputError for invalid or missing lines.
    """
    first_matches = [
        _LINE.fullmatch(line) for line in [*filter(str.strip, split_lines(file.head[:10_000]))][:2]
    ]
    if len({match and match[1] for match in first_matches}) > 1 or not all(first_matches):
        return None
    rows = []
    for number, line in enumerate(split_lines(file.text), 1):
        if match := _LINE.fullmatch(line):
            rows.append({"line": number, "system": match[1], "score": match[2]})
        elif line.strip():
            raise InputError(f"{file.name}, line {number}: expected a system and its score, or None.")
    partial_table = build_partial_table(file.name, "line", rows)
    sizes = partial_table.table.frame["system"].value_counts(sort=True)
    if sizes["count"].n_unique() > 1:
        (longest_system, max_count), (shortest_system, min_count) = sizes.row(0), sizes.row(-1)
        raise InputError(
            f"{file.name} has {max_count:,} lines for {longest_system}, "
            f"but {min_count:,} for {shortest_system}. Every system needs a "
            "line for each segment, with None where it has no score."
        )
    return build_converted_table(
        partial_table,
        add_line_column(partial_table.table).with_columns(
            segment=pl.int_range(1, pl.len() + 1).over("system")
        ),
    )
