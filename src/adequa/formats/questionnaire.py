"""Reads questionnaire results in any layout: counts, responses, a form tool's sheet, or mean scores."""

import re
from collections.abc import Mapping
from pathlib import PurePath

import polars as pl

from adequa.errors import InputError, LimitError, Message, Setting
from adequa.formats.form_headers import PAPER_SPELLING, has_indicator_name, parse_question_headers
from adequa.formats.tables.columns import (
    ITEM_COLUMNS,
    Synonyms,
    format_truncated_list,
    get_known_headers,
    normalize_header,
)
from adequa.formats.tables.mapping import Interpretation, MappingError
from adequa.formats.tables.reader import Table, TableSource, read_table
from adequa.stats.questionnaire import GRADE_SCHEMA, LEVELS, PAPER_INDICATORS, Grades, convert_level_to_score

MAX_SYSTEMS = 100
MAX_INDICATORS = 100
OTHER = "Other"

_COUNT_COLUMNS = [f"level{n}" for n in range(1, LEVELS + 1)]
_COLUMNS: Synonyms = {
    "system": (*ITEM_COLUMNS["system"], "software translator tool"),
    "category": ("major major_category major_categories major_categories_indicators", "dimension group"),
    "indicator": (
        "minor minor_category minor_categories minor_categories_indicators",
        "criterion question aspect",
    ),
    "reader": (
        "rater respondent participant annotator judge",
        "reader_id rater_id respondent_id participant_id",
    ),
    "level": ("answer response",),
    "score": ("mean rating value grade",),
    **{name: (f"l{name[-1]} {name[-1]}",) for name in _COUNT_COLUMNS},
    "excluded": (),
    "simulated": (),
}
# Headers of metadata columns that form tools and users add next to the answers.
_METADATA_HEADER = re.compile(
    r"(response|respondent)?id|no|number|time.*|.*(time|date)|e?mail.*|name|age|gender|.*comments?|notes?"
    r"|total.*|sum|average|seconds|duration.*|progress|text|document|segment|.*(best|ideal|standard)translation|ideal"
)
_FORM_COLUMN = re.compile(
    r"(response|respondent)?id|time.*|.*(time|date)|e?mail.*|zeitstempel|horodateur|marcatemporal"
)


def read_grades(
    source: TableSource,
    columns: Mapping[str, str] | None = None,
    best: int | None = None,
    lower_is_better: bool | None = None,
) -> Grades:
    """Read a questionnaire's answers from `source` into Grades.

    `best` (1 or 5) or `lower_is_better` states which end of the scale is best. Raises MappingError if neither
    is given and the table does not state it, and InputError if they conflict or an answer is invalid.
    """
    if best not in (None, 1, LEVELS):
        raise InputError(f"The best level is 1 or {LEVELS}.")
    if lower_is_better is not None:
        if best == (LEVELS if lower_is_better else 1):
            raise InputError(
                Message(
                    Setting("best", best), " contradicts the direction that is given. Give only one of them."
                )
            )
        best = 1 if lower_is_better else LEVELS
    # Exclude the headers 1 to 5, which would also match a row of answers.
    headers = {name for name in get_known_headers(_COLUMNS, columns) if not name.isdigit()}
    table = read_table(source, headers | set(PAPER_INDICATORS))
    role_headers = table.match_headers(_COLUMNS, columns)
    simulated = bool(table.parse_flags(role_headers.get("simulated")).any())
    table, skipped = _drop_total_rows(table)
    cells, warnings = _unpivot_answers(table, role_headers)
    warnings += [*skipped, *table.warnings]
    if "count" not in cells.columns:
        cells, new_warnings = _parse_levels_or_scores(table, cells)
        warnings += new_warnings
    named = cells.select("system", "indicator", "category").unique(maintain_order=True)
    if "level" in cells.columns:
        if best is None:
            best, new_warnings = _find_best_level(table, role_headers)
            warnings += new_warnings
        level = LEVELS + 1 - pl.col("level") if best == LEVELS else pl.col("level")
        cells = cells.with_columns(score=convert_level_to_score(level))
    rows = cells.filter(~pl.col("excluded"), pl.col("count").fill_null(1) > 0).drop_nulls("score")
    indicators = _map_indicator_categories(table, named)
    systems = tuple(named["system"].unique(maintain_order=True))
    if len(systems) > MAX_SYSTEMS or len(indicators) > MAX_INDICATORS:
        raise LimitError(f"{table.name} has more than {MAX_SYSTEMS} systems or {MAX_INDICATORS} indicators.")
    for system, answered in (
        rows.group_by("system", maintain_order=True).agg(pl.col("indicator").unique()).rows()
    ):
        if missing := [name for name in indicators if name not in answered]:
            raise InputError(
                f"{table.name}: {system} has no answer for {format_truncated_list(missing)}, so its distance "
                "cannot be compared. Add the answers, or remove the indicator for every system."
            )
    return Grades(
        rows.select(*GRADE_SCHEMA).cast(GRADE_SCHEMA), systems, indicators, simulated, tuple(warnings)
    )


def _find_best_level(table: Table, role_headers: Mapping[str, str]) -> tuple[int, list[str]]:
    """Return the best level (1 or 5) as inferred from `table`, and warnings. Raises MappingError if it is
    unknown.
    """
    if any(
        re.fullmatch(r"level1?|l1", normalize_header(role_headers.get(role, "")))
        for role in ("level", _COUNT_COLUMNS[0])
    ):
        return 1, []
    unassigned = _list_unassigned_headers(table, role_headers)
    answers = [role_headers[role] for role in ("level", "score") if role in role_headers] or unassigned
    bare_count = sum(table.try_parse_numbers(header)[0].is_between(1, LEVELS).any() for header in answers)
    for pattern, best in ((r"(?i)^\s*(level|l)\s*[1-5]\b", 1), (r"(?i)^\s*[1-5]\s*star", LEVELS)):
        if sum(table.frame[header].str.contains(pattern).any() for header in answers) > bare_count:
            return best, []
    # Level 1 is best if the headers are exactly PAPER_INDICATORS and no column comes from a form tool.
    bare = {normalize_header(header) for header in unassigned if header[-1].isalpha()} & {*PAPER_SPELLING}
    is_form = any(_FORM_COLUMN.fullmatch(normalize_header(header)) for header in table.frame.columns)
    if len(bare) == len(PAPER_INDICATORS) and not is_form:
        return 1, [
            Message(
                f"Level 1 is taken as the best, as in the paper. If {LEVELS} is, use ",
                Setting("best", LEVELS),
                ".",
            )
        ]
    raise MappingError(
        f"{table.name} has answers from 1 to {LEVELS}, and either end could be the best.",
        next(iter(answers), None),
        [
            Interpretation(f"{LEVELS} is the best, as with stars", options={"best": LEVELS}),
            Interpretation("1 is the best, as with the paper's levels", options={"best": 1}),
        ],
    )


def _list_unassigned_headers(table: Table, role_headers: Mapping[str, str]) -> list[str]:
    """Return the visible headers that have no role and are not known to be about the respondent."""
    return [
        h
        for h in table.visible_headers
        if h not in role_headers.values() and not _METADATA_HEADER.fullmatch(normalize_header(h))
    ]


def _drop_total_rows(table: Table) -> tuple[Table, list[str]]:
    is_total = pl.all().str.contains(r"(?i)^\s*(grand |sub)?(totals?|sum|average|mean)\s*:?\s*$")
    totals = table.frame[:, :3].select(pl.any_horizontal(is_total).fill_null(False)).to_series()
    if not totals.any() or totals.all():
        return table, []
    return table.filter(~totals), [
        f"Totals are not answers, and were left out: {table.format_line_numbers(totals)}."
    ]


def _unpivot_answers(table: Table, role_headers: dict[str, str]) -> tuple[pl.DataFrame, list[str]]:
    """Return one row per number in `table`, with its system, indicator and reader, and any warnings."""

    base = pl.DataFrame(
        {
            role: table.get_ids(role_headers.get(role))
            for role in ("system", "category", "indicator", "reader")
        }
    )
    base = base.with_columns(
        excluded=table.parse_flags(role_headers.get("excluded")), index=pl.int_range(pl.len())
    )
    if "indicator" in role_headers:
        # Merged cells of a spreadsheet leave all but the first of their rows empty.
        base = base.with_columns(pl.col("system", "category", "reader").forward_fill())
    else:
        base = base.with_columns(pl.col("reader").fill_null(pl.col("index").cast(pl.String)))
    value = role_headers.get("level") or role_headers.get("score")
    warnings: list[str] = []
    if "indicator" in role_headers and role_headers.keys() & set(_COUNT_COLUMNS):
        cells = _read_level_counts(table, role_headers, base)
        warnings = _get_low_count_warnings(cells)
    elif "indicator" in role_headers and value:
        cells = base.with_columns(value=_parse_answers(table, value))
    else:
        headers, warnings = _find_answer_columns(table, role_headers)
        cells = pl.concat(
            base.with_columns(
                value=_parse_answers(table, header), **{name: pl.lit(text) for name, text in labels.items()}
            )
            for header, labels in headers.items()
        )
    if "system" not in role_headers:
        cells = cells.with_columns(pl.col("system").fill_null(PurePath(table.name).stem))
    has_value = pl.col("count" if "count" in cells.columns else "value").is_not_null()
    is_unlabelled = pl.col("system").is_null() | pl.col("indicator").is_null()
    _reject_cells(table, cells, has_value & is_unlabelled, "this row names no system or no indicator.")
    cells = cells.filter(~is_unlabelled)
    spellings = cells["indicator"].unique(maintain_order=True)
    first = {name.casefold(): name for name in reversed(spellings)}
    # Use the canonical spelling of the paper's indicators, and otherwise the first in the file.
    canonical_names = {
        name: PAPER_SPELLING.get(normalize_header(name), first[name.casefold()]) for name in spellings
    }
    return cells.with_columns(pl.col("indicator").replace(canonical_names)), warnings


def _read_level_counts(table: Table, role_headers: dict[str, str], base: pl.DataFrame) -> pl.DataFrame:
    if missing := [name for name in _COUNT_COLUMNS if name not in role_headers]:
        raise table.build_missing_column_error(missing[0])
    cells = pl.concat(
        base.with_columns(
            level=pl.lit(level), count=table.parse_numbers(role_headers[name]), reader=pl.lit(None, pl.String)
        )
        for level, name in enumerate(_COUNT_COLUMNS, 1)
    )
    is_invalid = (pl.col("count") % 1 != 0) | ~pl.col("count").is_between(0, 10**9)
    _reject_cells(
        table, cells, is_invalid, "the level columns hold counts, which must be non-negative integers."
    )
    is_duplicate = (
        ~pl.struct("system", "indicator", "level").is_first_distinct() & pl.col("indicator").is_not_null()
    )
    _reject_cells(
        table,
        cells,
        is_duplicate,
        "this system and indicator occur twice. Add the rows up, or name each system.",
    )
    return cells.with_columns(pl.col("count").fill_null(pl.when(pl.col("indicator").is_not_null()).then(0)))


def _get_low_count_warnings(cells: pl.DataFrame) -> list[str]:
    """Return a warning if an indicator's total is below 80% of the highest total for its system.

    A blank cell counts as zero, so a low total suggests a missing count.
    """
    totals = cells.group_by("system", "indicator", maintain_order=True).agg(pl.col("count").sum())
    short = totals.drop_nulls("indicator").filter(
        pl.col("count") < 0.8 * pl.col("count").max().over("system")
    )
    names = format_truncated_list(short["indicator"].unique(maintain_order=True))
    return [
        f"Far fewer answers were counted for {names} than for other indicators. Check the counts."
    ] * bool(names)


def _parse_answers(table: Table, header: str) -> pl.Series:
    return _strip_option_labels(table, header).parse_numbers(header)


def _strip_option_labels(table: Table, header: str) -> Table:
    """Reduce options such as "Level 2: nearly all", "2. Good", "Good (2)" or "2 stars" to their digit."""
    labelled = (
        r"(?is)^\s*(?:(?:level|l)\s*([0-9])\b.*|([0-9])(?:[.):]\s*\p{L}|\s*star).*"
        r"|\p{L}[^0-9]*\(([0-9])\)\s*)$"
    )
    digits = table.frame[header].str.replace(labelled, "${1}${2}${3}")
    return Table(table.name, digits.to_frame(), table.lines, table.unit, table.decimal_comma)


def _find_answer_columns(
    table: Table, role_headers: dict[str, str]
) -> tuple[dict[str, dict[str, str]], list[str]]:
    """Return the answer headers of a wide table, each with its system or indicator, and any warnings."""

    def has_answers(header: str) -> bool:
        numbers, unreadable = _strip_option_labels(table, header).try_parse_numbers(header)
        return numbers.is_between(0, LEVELS).sum() > max(unreadable.sum(), numbers.count() / 2)

    unassigned = _list_unassigned_headers(table, role_headers)
    candidates = [
        header for header in unassigned if normalize_header(header) in PAPER_SPELLING or has_answers(header)
    ]
    # Answers in words alone are then rejected at their first cell.
    candidates = candidates or [header for header in unassigned if has_indicator_name(header)]
    if not candidates:
        raise table.build_missing_column_error(
            "level1", ", no 'level' or 'score' column, and no columns of answers"
        )
    if "indicator" in role_headers:
        headers, warnings = {header: {"system": header} for header in candidates}, list[str]()
    else:
        headers, warnings = parse_question_headers(
            table.name, candidates, has_system="system" in role_headers
        )
    unused = [header for header in unassigned if header not in headers]
    return headers, warnings + [
        f"These columns were not read as answers: {format_truncated_list(unused)}."
    ] * bool(unused)


def _parse_levels_or_scores(table: Table, cells: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Interpret `value` as individual levels (integers 1 to 5) or as mean scores (0 to 1).

    Return the cells and any warnings. Raises InputError for a value that does not fit.
    """
    value, values = pl.col("value"), cells["value"].drop_nulls()
    is_level = value.is_in([float(level) for level in range(1, LEVELS + 1)])
    if (values < 1).sum() > (values > 1).sum():
        _reject_cells(table, cells, ~value.is_between(0, 1), "mean scores run from 0 to 1.")
        is_duplicate = ~pl.struct("system", "indicator").is_first_distinct() & value.is_not_null()
        _reject_cells(
            table,
            cells,
            is_duplicate,
            "this system has a score for this indicator already. Give one, or give levels.",
        )
        return cells.with_columns(
            score=value, count=pl.lit(None, pl.Int64), reader=pl.lit(None, pl.String)
        ), []
    _reject_cells(
        table, cells, ~is_level, f"an answer is a level from 1 to {LEVELS}, or a score from 0 to 1."
    )
    blank_count = cells.filter(value.is_null(), value.count().over("system") > 0).height
    return cells.with_columns(level=value, count=1), [
        f"{blank_count:,} answers are blank and were left out."
    ] * bool(blank_count)


def _map_indicator_categories(table: Table, named: pl.DataFrame) -> dict[str, str]:
    categories: dict[str, str] = {}
    spelling = {normalize_header(category): category for category in PAPER_INDICATORS.values()}
    for indicator, stated_category in (
        named.select("indicator", "category").unique(maintain_order=True).rows()
    ):
        category = stated_category or PAPER_INDICATORS.get(indicator, OTHER)
        category = spelling.setdefault(normalize_header(category), category)
        if categories.setdefault(indicator, category) != category:
            raise InputError(
                f"{table.name} puts {indicator} in both {categories[indicator]} and {category}. Choose one."
            )
    return categories


def _reject_cells(table: Table, cells: pl.DataFrame, is_invalid: pl.Expr, problem: str) -> None:
    table.reject_rows(
        pl.int_range(table.frame.height, eager=True).is_in(cells.filter(is_invalid)["index"].implode()),
        problem,
    )
