"""Reads ratings and gold scores from a table of any format."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.formats.external import read_gold_table
from adequa.formats.ratings.checks import check_repeats, check_texts, read_raters
from adequa.formats.ratings.criteria import COMMON_CRITERIA, SCORE_COLUMNS, Scores, read_criterion_names
from adequa.formats.ratings.direction import find_lower_is_better, is_gold_lower_better, orient_scores
from adequa.formats.ratings.export_layout import is_export, read_export
from adequa.formats.ratings.item_ids import (
    build_item_ids,
    check_missing_id_markers,
    get_similar_id_warnings,
    has_missing_id_markers,
    reject_conflicts,
)
from adequa.formats.ratings.multiple_files import check_files, read_rating_tables
from adequa.formats.ratings.numeric_columns import find_numeric_headers
from adequa.formats.ratings.rows import (
    HIDDEN,
    find_generic_id_header,
    get_extra_columns,
    parse_row_types,
    propose_rating_roles,
)
from adequa.formats.ratings.scales import reject_gold_outliers, resolve_scale
from adequa.formats.ratings.score_columns import map_criterion_columns, map_score_columns, read_mapped_scores
from adequa.formats.tables.columns import (
    ITEM_COLUMNS,
    Synonyms,
    format_truncated_list,
    get_known_headers,
    normalize_header,
)
from adequa.formats.tables.mapping import LIST_ROLES, MappingError, Proposal
from adequa.formats.tables.reader import Table, TableSource
from adequa.stats.ratings import GOLD_SCHEMA, ITEM_SCHEMA, ROW_SCHEMA, SCORED_TYPES, Ratings, Scale

RATING_COLUMNS: Synonyms = {
    "rater": (
        "rater_id rater_name annotator annotator_id worker worker_id judge judge_id evaluator evaluator_id "
        "reviewer reviewer_id assessor participant participant_id prolific_pid",
        "user user_id user_name subject subject_id respondent respondent_id coder linguist",
        "raters annotators workers",
    ),
    **SCORE_COLUMNS,
    **ITEM_COLUMNS,
    "type": ("item_type row_type control_type",),
    "excluded": (),
    "output": ("output_id",),
    "seconds": (),
}
_GOLD_COLUMNS: Synonyms = {
    **SCORE_COLUMNS,
    "score": ("gold gold_score truth true_score expert_score mqm mqm_score", *SCORE_COLUMNS["score"]),
    **{name: groups for name, groups in ITEM_COLUMNS.items() if name != "gold"},
    "rater": (),
}


_SUMMARY_LABEL = r"(?i)^\s*((grand )?totals?|sum|average|avg|mean|median)\s*:?\s*$"
_TOTAL_LABEL = r"(?i)^\s*(grand )?totals?\s*:?\s*$"


def read_ratings(
    source: TableSource | Sequence[TableSource],
    *,
    columns: Mapping[str, str] | None = None,
    scale: Scale | None = None,
    criteria: Sequence[str] | None = None,
    lower_is_better: bool | None = None,
) -> Ratings:
    """Read Ratings from a table, a list of tables, or an adequa export.

    `columns` maps roles to the table's headers. `scale` applies to every criterion, and is inferred for each
    if not given. `criteria` names the score columns, or the values of `criterion`, to read. `lower_is_better`
    sets the direction of the scores; those for which lower is better are negated. Raises MappingError if the
    column mapping is ambiguous.
    """
    columns = {role.strip().lower(): header for role, header in (columns or {}).items()}
    grid = columns.pop("grid", None)
    explicit_headers = [
        h for role, value in columns.items() for h in (value.split(",") if role in LIST_ROLES else [value])
    ]
    expected = {
        *get_known_headers(RATING_COLUMNS),
        *explicit_headers,
        *COMMON_CRITERIA,
        *(criteria or ()),
        "id",
    }
    converted, file_header = read_rating_tables(source, expected, RATING_COLUMNS, columns)
    if is_export(converted.table):
        if lower_is_better:
            raise InputError(
                Message(
                    f"{converted.table.name} is an export, in which higher is better. Omit ",
                    Setting("lower_is_better", True),
                    ".",
                )
            )
        return read_export(converted.table, scale, criteria)
    proposal, warnings = _drop_summary_rows(propose_rating_roles(converted.table, RATING_COLUMNS, columns))
    mapped = map_score_columns(proposal, criteria, grid)
    proposal, scores, labels = read_mapped_scores(mapped, criteria)
    table, role_headers = proposal.table, proposal.roles
    warnings += [*converted.warnings, *mapped.warnings]
    if hidden := [header for header in proposal.lists[HIDDEN] if header not in mapped.headers.values()]:
        warnings.append(
            f"{table.name}: these hidden columns were not read as scores: {format_truncated_list(hidden)}."
        )
    if scores.missing_score_mask.any():
        warnings.append(
            f"{table.name}: no score on {table.format_line_numbers(scores.missing_score_mask)}; "
            "the other scores were read."
        )
    if file_header:
        check_files(table, file_header, scores, has_scale=bool(scale or converted.scales))

    table, scores, row_index = _drop_note_rows(table, role_headers, scores)
    proposal, is_scored = replace(proposal, table=table), _get_scored_mask(scores)
    item_attributes = _read_item_attributes(table, role_headers)
    types = parse_row_types(table, role_headers.get("type"))
    is_real = item_attributes.with_columns(type=types)["type"].is_in(SCORED_TYPES)
    is_known_format = bool(converted.scales) and not file_header
    if not is_known_format:
        check_texts(proposal, item_attributes, is_real)
    rater, new_warnings = read_raters(proposal, item_attributes["item"], is_scored, is_real, file_header)
    warnings += new_warnings
    if not converted.scales:
        check_repeats(proposal, rater, item_attributes["item"], is_scored & is_real)
    used_headers = [*role_headers.values(), *mapped.headers.values()]
    screens = pl.DataFrame({"rater": rater, "segment": item_attributes["segment"]})
    # A format that fixes a criterion's scale also fixes its direction.
    labels |= dict.fromkeys(converted.scales, "score")
    lower_criteria, new_warnings = find_lower_is_better(
        table, scores.by_criterion, labels, screens, lower_is_better
    )
    warnings += new_warnings
    scales = {
        name: resolve_scale(
            table, name, each, scale or converted.scales.get(name), is_unbounded=name in lower_criteria
        )
        for name, each in scores.by_criterion.items()
    }
    rows = pl.DataFrame(
        {
            "row": row_index,
            "rater": rater,
            "output": item_attributes["output"],
            "excluded": table.parse_flags(role_headers.get("excluded")),
            **({"pair": item_attributes["pair"]} if "pair" in item_attributes.columns else {}),
        }
    ).with_columns(*get_extra_columns(table, used_headers, seconds=role_headers.get("seconds")), type=types)
    items = _deduplicate_items(item_attributes, is_real)
    # The two id checks below are faster on distinct values.
    raters, systems = rater.unique(), items["system"].unique()
    if has_missing_id_markers(
        raters, systems, *(items[name] for name in ("item", "segment") if name in role_headers)
    ):
        as_written = (
            bool(converted.scales) or "output" in role_headers
        )  # an export from adequa or another tool
        for name in ("rater", "system", "segment", "item"):
            if name in role_headers:
                warnings += check_missing_id_markers(
                    table, role_headers[name], is_scored & is_real, as_written=as_written
                )
    rows = _unpivot_criteria(rows, scores)
    if converted.rating is not None:
        rows = rows.with_columns(row=converted.rating.gather(rows["row"]))
        rows = rows.unique(["row", "output", "criterion"], keep="first", maintain_order=True)
    elif "output" in role_headers and "row" in table.frame.columns:  # an export that has lost its settings
        exported_row_ids = table.get_ids("row").gather(row_index.search_sorted(rows["row"]))
        rows = rows.filter(pl.struct(exported_row_ids, "rater", "output", "criterion").is_first_distinct())
    if "pair" in items.columns and len(pairs := items["pair"].unique(maintain_order=True)) > 1:
        warnings.append(
            f"{table.name} holds {len(pairs)} language pairs ({format_truncated_list(pairs)}). "
            "Scores of different pairs cannot be compared, so analyse each pair by itself."
        )
    id_role = "segment" if items["segment"].count() else "item"
    ids = {name: items[name] for name in ("document", id_role) if name in items.columns}
    similar_id_warnings = get_similar_id_warnings(rater=raters, system=systems, **ids)
    warnings += [f"{table.name}: {each}" for each in similar_id_warnings]
    gold = _read_gold_column(table, role_headers, item_attributes["item"], scales)
    ratings = orient_scores(
        Ratings(rows, items, scales, known=gold, warnings=tuple(warnings)), lower_criteria
    )
    if converted.metrics is None:
        return ratings
    return _add_file_metrics(
        ratings, converted.metrics, table.get_ids(role_headers.get("segment")), item_attributes
    )


def _add_file_metrics(
    ratings: Ratings, metrics: pl.DataFrame, raw_segments: pl.Series, item_attributes: pl.DataFrame
) -> Ratings:
    """Add the automatic scores that came with the ratings, unless their keys do not identify the items."""
    has_several_pairs = "pair" in item_attributes.columns and item_attributes["pair"].n_unique() > 1
    if item_attributes["segment"].equals(raw_segments) and has_several_pairs == ("pair" in metrics.columns):
        return replace(
            ratings, metrics=metrics.filter(pl.col("system").is_in(item_attributes["system"].implode()))
        )
    warning = "The automatic scores are not used, since the files share segment ids. Join them into one file."
    return replace(ratings, warnings=(*ratings.warnings, warning))


def read_gold(
    source: TableSource, *, columns: Mapping[str, str] | None = None, ratings: Ratings | None = None
) -> pl.DataFrame:
    """Return gold scores (GOLD_SCHEMA): the median per item. A single score column gets a null criterion.

    Scores are negated if their header says that lower is better, or if they are on the scale of `ratings`
    that were negated. Raises InputError if the score column is ambiguous.
    """
    table = read_gold_table(source, {*get_known_headers(_GOLD_COLUMNS, columns), *COMMON_CRITERIA})
    columns = columns or {}
    named = {role: header for role, header in columns.items() if role == "score"}
    score_column = table.match_headers({"score": _GOLD_COLUMNS["score"]}, named)
    proposal, _ = _drop_summary_rows(propose_rating_roles(table, _GOLD_COLUMNS, {**columns, **score_column}))
    try:
        mapped = map_criterion_columns(proposal, find_numeric_headers(proposal), None, may_be_wide=False)
    except MappingError as error:  # its options would apply to the ratings
        raise InputError(error.problem + " Name the column of gold scores 'score'.") from None
    proposal, scores, labels = read_mapped_scores(mapped, None)
    table, scores, _ = _drop_note_rows(proposal.table, proposal.roles, scores)
    item = build_item_ids(table, proposal.roles)["item"]
    is_single_criterion = [*scores.by_criterion] == ["score"]
    parts = []
    for name, each in scores.by_criterion.items():
        criterion = None if is_single_criterion else name
        if is_gold_lower_better(table, labels[name], each, criterion, ratings):
            each = (-each).set(each == 0, 0)
        else:
            reject_gold_outliers(table, name, each)
        parts.append(_aggregate_gold_scores(item, criterion, each))
    return pl.concat(parts)


def split_pairs(ratings: Ratings) -> dict[str, Ratings]:
    """Return the ratings of each language pair. Ratings without languages are returned under the key ""."""
    if "pair" not in ratings.items.columns:
        return {"": ratings}
    parts, metrics = {}, ratings.metrics
    for (pair,), items in ratings.items.group_by("pair", maintain_order=True):
        rows = ratings.rows.filter(pl.col("pair") == pair)
        criteria = set(rows["criterion"].unique()) or set(ratings.scales)
        parts[pair] = replace(
            ratings,
            rows=rows,
            scales={name: scale for name, scale in ratings.scales.items() if name in criteria},
            items=items,
            known=ratings.known.join(items, on="item", how="semi", maintain_order="left"),
            metrics=metrics.filter(pair=pair).drop("pair") if "pair" in metrics.columns else metrics,
            warnings=tuple(each for each in ratings.warnings if "language pairs (" not in each),
        )
    return parts


def select_pair_ratings(ratings: Ratings, pair: str | None) -> Ratings:
    if pair is None:
        return ratings
    parts = split_pairs(ratings)
    if matches := [
        part for name, part in parts.items() if name and normalize_header(name) == normalize_header(pair)
    ]:
        return matches[0]
    choices = "The ratings name no languages" if "" in parts else f"Choose one of: {', '.join(parts)}"
    raise InputError(f"There is no language pair {pair!r}. {choices}.")


def _drop_summary_rows(proposal: Proposal) -> tuple[Proposal, list[str]]:
    """Drop trailing summary rows such as "Total" or "Average". Return the new proposal and any warning."""
    table, role_headers = proposal.table, proposal.roles
    ids = [role_headers[name] for name in ("rater", "item", "system", "segment") if name in role_headers]
    ids += [generic_id] if (generic_id := find_generic_id_header(proposal)) else []
    is_label = pl.any_horizontal(pl.all().str.contains(_SUMMARY_LABEL).fill_null(False))
    is_summary = is_label & (pl.sum_horizontal(pl.lit(0), *(pl.col(each).is_not_null() for each in ids)) <= 1)
    tail, first = table.frame.tail(3), table.frame.to_series(0)
    # A spreadsheet also sums or counts the columns of ids. A "total" that recurs is an id itself.
    if tail.to_series(0).str.contains(_TOTAL_LABEL).any() and first.str.contains(_TOTAL_LABEL).sum() == 1:
        is_numeric_cell = pl.all().str.contains(rf"^[-+0-9.,\s]*$|{_TOTAL_LABEL}").fill_null(True)
        is_summary |= pl.nth(0).str.contains(_TOTAL_LABEL).fill_null(False) & pl.all_horizontal(
            is_numeric_cell
        )
    tail = tail.select(is_summary)
    is_total = tail.to_series().reverse().cast(pl.UInt8).cum_min().reverse().cast(pl.Boolean)
    if not is_total.any() or is_total.sum() == table.frame.height:
        return proposal, []
    is_total = pl.repeat(False, table.frame.height - len(is_total), eager=True).append(is_total)
    warning = f"{table.name}: the summary on {table.format_line_numbers(is_total)} was left out."
    return replace(proposal, table=table.filter(~is_total)), [warning]


def _get_scored_mask(scores: Scores) -> pl.Series:
    return pl.select(
        pl.any_horizontal(each.is_not_null() for each in scores.by_criterion.values())
    ).to_series()


def _drop_note_rows(
    table: Table, role_headers: Mapping[str, str], scores: Scores
) -> tuple[Table, Scores, pl.Series]:
    """Drop scoreless rows that are notes rather than unrated items.

    Return the remaining table, its scores, and each remaining row's original index.
    """
    row_index = pl.int_range(table.frame.height, eager=True)
    if not scores.missing_score_mask.any():
        return table, scores, row_index
    names = (
        ["item"]
        if "item" in role_headers
        else [name for name in ("system", "segment") if name in role_headers]
    )
    is_item = pl.all_horizontal(
        pl.lit(True), *(table.get_ids(role_headers[name]).is_not_null() for name in names)
    )
    has_more = pl.sum_horizontal(pl.all().is_not_null()) > 1
    keep = table.frame.select((is_item & has_more) | _get_scored_mask(scores)).to_series()
    kept = {name: each.filter(keep) for name, each in scores.by_criterion.items()}
    return table.filter(keep), replace(scores, by_criterion=kept), row_index.filter(keep)


def _read_item_attributes(table: Table, role_headers: Mapping[str, str]) -> pl.DataFrame:
    """Return the item ids, output id, document, metric and texts of each row."""
    attributes = build_item_ids(table, role_headers)
    output = attributes["item"]
    if "output" in role_headers:
        output = table.get_ids(role_headers["output"]).fill_null(output)
        if "pair" in attributes.columns and attributes["pair"].n_unique() > 1:
            output = attributes["pair"] + ":" + output
        reject_conflicts(
            table, attributes["item"], output, "item '{}' has another output on {earlier}. Give it only one."
        )
    texts = {
        name: table.get_texts(role_headers[name])
        for name in ("source", "translation", "reference")
        if name in role_headers
    }
    attributes = attributes.with_columns(
        output=output,
        document=table.get_ids(role_headers.get("document")),
        metric=table.parse_numbers(role_headers.get("metric")),
        **texts,
    )
    return attributes.select(*ITEM_SCHEMA, pl.exclude(*ITEM_SCHEMA))


def _deduplicate_items(item_attributes: pl.DataFrame, is_scored: pl.Series) -> pl.DataFrame:
    """Return one row per item, filled from non-control rows, since a control may hold a degraded text."""
    items = item_attributes.filter(pl.col("item").hash().is_first_distinct())
    has_controls = not is_scored.all()
    scored_rows = item_attributes.filter(is_scored) if has_controls else item_attributes
    for name in items.columns[1:]:
        # Some tables state an item's details on one of its rows only.
        if (has_controls or items[name].has_nulls()) and scored_rows[name].count():
            items = items.update(
                scored_rows.select("item", name).drop_nulls().unique("item", keep="first"), on="item"
            )
    return items


def _unpivot_criteria(rows: pl.DataFrame, scores: Scores) -> pl.DataFrame:
    parts = [
        rows.with_columns(criterion=pl.lit(name), score=each).filter(each.is_not_null())
        for name, each in scores.by_criterion.items()
    ]
    rows = parts[0] if len(parts) == 1 else pl.concat(parts).sort("row", maintain_order=True)
    return rows.select(*ROW_SCHEMA, pl.exclude(*ROW_SCHEMA))


def _aggregate_gold_scores(item: pl.Series, criterion: str | None, score: pl.Series) -> pl.DataFrame:
    return (
        pl.DataFrame({"item": item, "score": score})
        .drop_nulls()
        .group_by("item", maintain_order=True)
        .agg(pl.col("score").median())
        .select("item", pl.lit(criterion, pl.String).alias("criterion"), "score")
    )


def _read_gold_column(
    table: Table, role_headers: Mapping[str, str], item: pl.Series, scales: Mapping[str, Scale]
) -> pl.DataFrame:
    if "gold" not in role_headers:
        return pl.DataFrame(schema=GOLD_SCHEMA)
    gold = table.parse_numbers(role_headers["gold"])
    by_criterion: dict[str | None, pl.Series] = {None: gold}
    if len(scales) > 1 and "criterion" in role_headers:
        criterion = read_criterion_names(table, role_headers["criterion"])
        by_criterion = {name: pl.select(pl.when(criterion == name).then(gold)).to_series() for name in scales}
    for name, scale in scales.items():
        criterion_gold = by_criterion.get(name, gold)
        table.reject_rows(
            (criterion_gold < scale.low) | (criterion_gold > scale.high),
            f"the gold score {{}} is not on the scale of {scale.low:g} to {scale.high:g}.",
            table.frame[role_headers["gold"]],
            remedy=Message(
                " Correct it, or leave the column unused ", Setting("columns", {"gold": ""}, "with")
            ),
        )
    return pl.concat(_aggregate_gold_scores(item, name, each) for name, each in by_criterion.items())
