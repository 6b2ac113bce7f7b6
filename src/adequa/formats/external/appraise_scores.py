"""Reader for Appraise's score export: a headerless CSV file whose later columns depend on the task type."""

import re
from dataclasses import replace
from functools import partial

import polars as pl

from adequa.errors import InputError
from adequa.formats.external.converted_table import (
    ConvertedTable,
    WarningCollector,
    add_line_column,
    add_warning,
    assign_shared_outputs,
    build_converted_table,
    drop_rows,
    split_joined_systems,
)
from adequa.formats.external.input_file import InputFile
from adequa.formats.ratings.item_ids import has_multiple_values, require_values
from adequa.formats.ratings.scales import build_penalty_scale, build_percent_scale
from adequa.formats.tables.lenient_reader import PartialTable
from adequa.formats.tables.reader import FLAGS, Table, read_table
from adequa.formats.tables.source import DecodedFile, normalize_newlines
from adequa.stats.mqm import compute_penalty
from adequa.stats.ratings import Scale

TUTORIAL_PATTERN = r"(?i)(^|[-_.])tutorial\d*$"
FILLER_PATTERN = r"#(dup|duplicate|incomplete)\d*(#|$)"
_MAX_RATING_SECONDS = 600  # Appraise also treats a longer interval as idle time

_FIXED_COLUMNS = ("rater", "system", "item id", "type", "source_language", "target_language", "score")
_OPTIONAL_COLUMNS = tuple(f"cell {number}" for number in range(8, 17))
_SEPARATOR_PATTERN = r"""["' ]*(?P=mark)["' ]*"""
_ROW = re.compile(
    rf"""(?im)^.{{1,1000}}(?P<mark>[,;\t|])["' ]*\d+(\.0)?{_SEPARATOR_PATTERN}"""
    rf"""(TGT|REF|BAD|CHK)({_SEPARATOR_PATTERN}[a-z][\w-]+){{2}}{_SEPARATOR_PATTERN}"""
)


def read_ratings(file: InputFile) -> ConvertedTable | None:
    if (table := _read_headerless_table(file.decoded)) is None:
        return None
    partial_table = PartialTable(_parse_columns(table))
    document = pl.col("document")
    for is_dropped, cause in (
        (
            document.str.contains(TUTORIAL_PATTERN) | pl.col("system").str.contains(TUTORIAL_PATTERN),
            "it is a tutorial",
        ),
        (
            document.str.contains(FILLER_PATTERN),
            "it is a #duplicate or #incomplete document, which only fills up a task",
        ),
        (pl.col("is_whole"), "it scores a whole document, not a segment"),
        (~_is_latest_submission(), "the rater submitted the item again later"),
    ):
        partial_table = drop_rows(
            partial_table, partial_table.table.frame.select(is_dropped).to_series(), cause
        )
    partial_table, rows = _add_segment_ids(partial_table, add_line_column(partial_table.table))
    partial_table, rows, scales = _parse_spans(partial_table, rows)
    partial_table, rows = _add_seconds(partial_table, rows)
    partial_table, rows = split_joined_systems(partial_table, rows, "segment")
    return build_converted_table(
        partial_table, assign_shared_outputs(rows.drop("position", "is_whole")), scales
    )


def _add_seconds(partial_table: PartialTable, rows: pl.DataFrame) -> tuple[PartialTable, pl.DataFrame]:
    """Return `partial_table` with any warning, and `rows` with the rating duration in `seconds`.

    The duration of a pairwise item is divided among its rows. It is null for document tasks, whose intervals
    exclude the reading time.
    """
    duration = pl.when(pl.col("document").is_null()).then(pl.col("end") - pl.col("start"))
    if len(lines := rows.filter(duration >= _MAX_RATING_SECONDS)["line"]):
        locations = partial_table.table.format_line_numbers(partial_table.table.lines.is_in(lines.implode()))
        partial_table = add_warning(
            partial_table, f"a rating of ten minutes or more ({locations}) spans a break, so it has no time."
        )
    seconds = duration / pl.len().over("rater", "position", "start", "end")
    return partial_table, rows.with_columns(
        seconds=pl.when(duration < _MAX_RATING_SECONDS).then(seconds).round(3)
    )


def _read_headerless_table(file: DecodedFile) -> Table | None:
    """Read the rows under a generated header, skipping any preamble. Return None for another format."""
    first = _ROW.search(file.head[:20_000].replace("\r", "\n"))
    if first is None:
        return None
    preamble, delimiter = file.head[: first.start()], first["mark"]
    wide_line = next(
        (line for line in preamble.split("\n") if sum(map(bool, line.split(delimiter))) > 5), None
    )
    if (
        wide_line is not None
    ):  # more than a title: a faulty row if it has the same languages, or else a header
        if wide_line.split(delimiter)[4:6] != first[0].split(delimiter)[4:6]:
            return None
        preamble = preamble[: preamble.index(wide_line)]
    text = normalize_newlines(file.text[len(preamble) :])
    if first["mark"] == "\t":  # a quoted header enables CSV quoting, which the spans need
        header = "\t".join(
            f'"{name}"' if '\t"[' in text else name for name in (*_FIXED_COLUMNS, *_OPTIONAL_COLUMNS)
        )
    else:
        header = (first["mark"] + " " * (f"{first['mark']} " in first[0])).join(
            (*_FIXED_COLUMNS, *_OPTIONAL_COLUMNS)
        )
    table = read_table(
        DecodedFile(file.name, ("\n" * preamble.count("\n") + f"{header}\n{text}").encode()), _FIXED_COLUMNS
    )
    return replace(table, lines=table.lines - 1)


def _parse_columns(table: Table) -> Table:
    """Return `table` with named, typed columns. Raises InputError for an invalid cell.

    Before the times, document tasks have the document id and a boolean, and ESA and MQM tasks also the spans.
    Pairwise tasks have the translation's and the source's errors there, or "None".
    """
    cells = pl.DataFrame({name: table.get_ids(name) for name in _FIXED_COLUMNS[:-1]})
    cells = cells.with_columns(table.get_texts(name).str.strip_chars() for name in _OPTIONAL_COLUMNS[:2])
    for name in _FIXED_COLUMNS[:4]:
        require_values(table, cells[name], name)
    position = table.parse_numbers("item id")
    table.reject_rows(position != position.round(), "the item id {} is not a whole number.", cells["item id"])
    has_flag = cells["cell 9"].str.to_lowercase().is_in(list(FLAGS)) & cells["cell 9"].str.contains(r"^\p{L}")
    has_flag = has_flag.fill_null(False)
    spans = table.frame["cell 10"].str.strip_chars()
    has_spans = has_flag & spans.str.starts_with("[").fill_null(False)
    optional_numbers = [table.try_parse_numbers(name)[0] for name in _OPTIONAL_COLUMNS[:5]]
    table.reject_rows(
        has_flag & ~has_spans & table.try_parse_numbers("cell 10")[1],
        "'{}' is neither a list of error spans nor a time. Export the scores again.",
        spans,
    )
    is_direct = ~has_flag & optional_numbers[0].is_not_null() & optional_numbers[1].is_not_null()
    errors = (
        pl.when(~has_flag & ~is_direct).then(pl.col(name).replace("None", None))
        for name in _OPTIONAL_COLUMNS[:2]
    )
    comment = cells.select(pl.concat_str(errors, separator="\n", ignore_nulls=True).replace("", None))
    start, end = (
        pl.when(has_spans)
        .then(optional_numbers[3 + n])
        .when(is_direct)
        .then(optional_numbers[n])
        .otherwise(optional_numbers[2 + n])
        for n in (0, 1)
    )
    cells = cells.with_columns(pl.when(has_flag).then("cell 9").alias("cell 9"))
    frame = cells.select(
        "rater",
        "system",
        pl.col("type").str.to_uppercase(),
        "source_language",
        "target_language",
        position=position.cast(pl.Int64, strict=False),
        score=table.parse_numbers("score"),
        document=pl.when(has_flag).then("cell 8"),
        is_whole=replace(table, frame=cells).parse_flags("cell 9"),
        spans=pl.when(has_spans).then(spans),
        comment=comment.to_series(),
        start=start,
        end=end,
    )
    require_values(table, frame["position"], "item id")
    return replace(table, frame=frame)


def _is_latest_submission() -> pl.Expr:
    item = ("rater", "system", "position", "type", "document", "source_language", "target_language")
    return pl.col("end").fill_null(0).rank("ordinal").over(item) == pl.len().over(item)


def _add_segment_ids(partial_table: PartialTable, rows: pl.DataFrame) -> tuple[PartialTable, pl.DataFrame]:
    """Add `segment` from the item id: an index in the test set, in a document or in the task."""
    raw_document_id, position = pl.col("raw_document"), pl.col("position")
    document = raw_document_id.str.replace_all(r"#bad\d*", "")
    rows = rows.rename({"document": "raw_document"}).with_columns(document=document)
    suffix = pl.col("document").str.extract("#([^#]+)$")
    rows = rows.with_columns(has_system_suffix=pl.col("system").str.ends_with(suffix).fill_null(False))
    rows = rows.with_columns(
        document=pl.when("has_system_suffix")
        .then(pl.col("document").str.replace("#[^#]+$", ""))
        .otherwise("document"),
        position_key=pl.struct("source_language", "target_language", "position"),
    )
    if not rows["has_system_suffix"].any() and not has_multiple_values(
        rows, "document", within="position_key"
    ):
        rows = rows.with_columns(segment=position)
    elif (
        rows["has_system_suffix"].any()
        or rows.select(pl.struct("rater", "position_key").is_unique().all()).item()
    ):
        partial_table, rows = _infer_segments_from_positions(partial_table, rows)
    else:
        rows = rows.with_columns(
            segment=pl.concat_str("document", position, separator=":", ignore_nulls=True)
        )
    return partial_table, rows.drop("raw_document", "has_system_suffix", "position_key").cast(
        {"segment": pl.String}
    )


def _infer_segments_from_positions(
    partial_table: PartialTable, rows: pl.DataFrame
) -> tuple[PartialTable, pl.DataFrame]:
    """Derive `segment` from the offset within a run of consecutive positions of one document."""
    position, languages = pl.col("position"), ("source_language", "target_language")
    run_keys = ("rater", "raw_document", "system", "type", *languages)
    document_keys = ("document", "system", *languages)
    runs = rows.with_columns(run=position - position.rank("dense").over(run_keys))
    runs = runs.with_columns(
        first=position.min().over(*run_keys, "run"), size=pl.len().over(*run_keys, "run")
    )
    # A rater who stopped early shares the run's first position with one who did not.
    runs = runs.with_columns(pl.col("size").max().over(*document_keys, "first", "type"))
    is_piece = pl.col("size") < pl.col("size").max().over("document", *languages)
    # A fragment's offset in its document is unknown, so its ids must differ from those of the start.
    piece = pl.when(is_piece).then(pl.format("part-{}-{}", "system", "first"))
    runs = runs.with_columns(piece=piece, is_original=pl.col("type") == "TGT")
    original = pl.col("piece").filter("is_original").first().over("rater", *document_keys)
    runs = runs.with_columns(piece=pl.when("is_original").then("piece").otherwise(original))
    number = position - pl.col("first") + 1
    segment = runs.select(pl.concat_str("document", "piece", number, separator=":", ignore_nulls=True))
    if split_count := runs.filter(pl.col("piece").is_not_null(), "is_original").height:
        partial_table = add_warning(
            partial_table,
            f"{split_count:,} scores are of documents that were cut between tasks. "
            "They count for their system, "
            "but the file does not say which segments they are, so they are not paired with other systems'.",
        )
    return partial_table, rows.with_columns(segment=segment.to_series())


def _parse_spans(
    partial_table: PartialTable, rows: pl.DataFrame
) -> tuple[PartialTable, pl.DataFrame, dict[str, Scale]]:
    """Convert the `spans` column. Return `partial_table` with any warnings, the new rows, and the scales.

    If all scores are 0, as in MQM tasks, the score is computed from the spans. Raises InputError for invalid
    spans.
    """
    if not rows["spans"].count():
        return partial_table, rows, {"score": build_percent_scale(rows["score"])}
    # Imported lazily: many ratings files load this module, and few need pydantic.
    from pydantic import TypeAdapter, ValidationError

    from adequa.formats.external.spans import (
        ExternalSpan,
        Span,
        convert_external_spans,
        has_known_severities,
        serialize_spans,
    )

    warnings, parse = (
        WarningCollector(partial_table.table.name, "line"),
        TypeAdapter(list[ExternalSpan]).validate_json,
    )
    spans: list[list[Span]] = []
    for line, text in rows.select("line", "spans").iter_rows():
        try:
            external_spans = [] if text in (None, "[]") else parse(text)
        except ValidationError:
            raise InputError(
                f"{partial_table.table.name}, line {line}: the error spans are not as Appraise writes them. "
                "Export the scores again."
            ) from None
        spans.append(convert_external_spans(external_spans, None, partial(warnings.add, position=line)))
    partial_table = replace(partial_table, problems=(*partial_table.problems, *warnings))
    rows = rows.with_columns(spans=pl.Series([serialize_spans(each) for each in spans]))
    all_spans = [span for each in spans for span in each]
    if all_spans:
        partial_table = add_warning(
            partial_table, "it holds no texts, so a span after an emoji keeps Appraise's UTF-16 offsets."
        )
    if (rows["score"] != 0).any() or not has_known_severities(all_spans):
        return partial_table, rows, {"score": build_percent_scale(rows["score"])}
    score = pl.Series([0.0 - compute_penalty(each) for each in spans])
    return (
        partial_table,
        rows.with_columns(score=score, criterion=pl.lit("mqm")),
        {"mqm": build_penalty_scale(score)},
    )
