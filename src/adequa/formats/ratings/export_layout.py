"""The layout of a ratings export: one flat table, from which the same ratings can be read back.

Every row is self-contained, so the table can be sorted and filtered. A score of a shared output is listed
under each item that it is credited to, always with the same `row`, which deduplicates it on reading.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import NotRequired

import polars as pl
from typing_extensions import TypedDict

from adequa.errors import InputError
from adequa.formats.ratings.criteria import select_criteria
from adequa.formats.ratings.item_ids import require_values
from adequa.formats.ratings.rows import get_extra_columns, parse_row_types
from adequa.formats.ratings.scales import resolve_scale
from adequa.formats.tables.columns import normalize_header
from adequa.formats.tables.reader import Table
from adequa.stats.ratings import (
    GOLD_SCHEMA,
    ITEM_SCHEMA,
    METRIC_KEYS,
    ROW_SCHEMA,
    Ratings,
    SamplingDesign,
    Scale,
)

SETTINGS = "adequa_settings"
_LEADING_COLUMNS = ("row", "rater", "item", "system", "segment", "criterion", "score", "type", "excluded")
_TEXT_COLUMNS = ("source", "translation", "reference", "pair")
_RESERVED_COLUMNS = {*ROW_SCHEMA, *ITEM_SCHEMA, *_TEXT_COLUMNS, "item_order", "gold", "simulated", SETTINGS}
# For each type of control that replaces the translation, the column with the text that the rater saw.
_CONTROL_TEXTS = {"BAD_REF": "shown", "REF": "reference"}


class _Settings(TypedDict):
    scales: dict[str, Scale]
    design: SamplingDesign
    extra: list[str]
    # The names of `Ratings.metrics`, whose columns have the prefix "machine_score.".
    metrics: NotRequired[list[str]]


def build_export_table(ratings: Ratings, extra: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """Return one row per score and credited item, then one per unrated item and per rater without a score."""
    items = ratings.items.rename(
        lambda name: name if name in (*ITEM_SCHEMA, *_TEXT_COLUMNS) else f"item.{name}"
    )
    items = items.with_row_index("item_order", 1)
    for (criterion,), known in ratings.known.group_by("criterion", maintain_order=True):
        gold = known.select(
            "item", pl.col("score").alias("gold" if criterion is None else f"gold.{criterion}")
        )
        items = items.join(gold.unique("item", keep="first"), on="item", how="left", maintain_order="left")
    if metric_names := ratings.metrics.drop(*METRIC_KEYS).columns:
        metrics = ratings.metrics.rename({name: f"machine_score.{name}" for name in metric_names})
        items = items.join(metrics, on=list(METRIC_KEYS), how="left", maintain_order="left")
    rows = ratings.rows.drop("pair", strict=False) if "pair" in items.columns else ratings.rows
    prefixes = ("item.", "gold.", "rating.", *(f"{title}." for title in extra))
    rows = rows.rename(
        lambda name: (
            f"rating.{name}"
            if name in _RESERVED_COLUMNS - {*ROW_SCHEMA} or name.startswith(prefixes)
            else name
        )
    )
    rated = rows.join(items, on="output", how="left", maintain_order="left_right")
    if "spans" in rows.columns and "translation" in items.columns:
        rated = rated.with_columns(translation=_get_marked_text(rated.columns))
        # An item whose only rows are controls needs a row with its own translation.
        rows = rows.filter(~pl.col("type").is_in([*_CONTROL_TEXTS]))
    unrated = items.join(rows, on="output", how="anti", maintain_order="left")
    flat = pl.concat([rated, unrated], how="diagonal")
    order = [*_LEADING_COLUMNS, *(name for name in _TEXT_COLUMNS if name in flat.columns)]
    flat = flat.select(*order, *(flat[name] for name in flat.columns if name not in order))
    for title, frame in extra.items():
        flat = _join_extra_table(flat, title, frame)
    settings = {
        "scales": {name: asdict(scale) for name, scale in ratings.scales.items()},
        "design": asdict(ratings.design),
        "extra": list(extra),
        **({"metrics": metric_names} if metric_names else {}),
    }
    text = json.dumps(settings, ensure_ascii=False, separators=(",", ":"))
    return flat.with_columns(pl.lit(ratings.simulated).alias("simulated"), pl.lit(text).alias(SETTINGS))


def _get_marked_text(columns: Sequence[str]) -> pl.Expr:
    """Return an expression for the text that a row's spans refer to: a control's own text, or else the
    translation.
    """
    texts = [
        pl.when(pl.col("type") == row_type).then(name)
        for row_type, name in _CONTROL_TEXTS.items()
        if name in columns
    ]
    return pl.coalesce(*texts, "translation")


def _join_extra_table(flat: pl.DataFrame, title: str, frame: pl.DataFrame) -> pl.DataFrame:
    frame = frame.rename(lambda name: name if name == "rater" else f"{title}.{name}")
    if "rater" in frame.columns:
        frame = frame.cast({"rater": pl.String})
        if frame["rater"].is_unique().all():
            flat = flat.join(frame, on="rater", how="left", maintain_order="left")
            frame = frame.join(flat, on="rater", how="anti", maintain_order="left")
    return pl.concat([flat, frame], how="diagonal")


def is_export(table: Table) -> bool:
    return normalize_header(SETTINGS) in map(normalize_header, table.frame.columns)


def read_export(table: Table, scale: Scale | None, criteria: Sequence[str] | None) -> Ratings:
    if SETTINGS not in table.frame.columns:  # a tool has restyled the headers
        missing_columns = sorted(_RESERVED_COLUMNS - {*table.frame.columns})
        renames = {
            header: name for name, header in table.match_headers(dict.fromkeys(missing_columns, ())).items()
        }
        table = replace(table, frame=table.frame.rename(renames))
    for name in ("row", "rater", "item", "output", "criterion", "score"):
        if name not in table.frame.columns:
            raise InputError(f"{table.name} is an export that has lost its '{name}' column. Export it again.")
    settings = _read_settings(table)
    names = select_criteria(table, list(settings["scales"]), criteria)
    score, criterion = table.parse_numbers("score"), table.get_ids("criterion")
    table.reject_rows(
        score.is_not_null() & ~criterion.is_in(list(settings["scales"])).fill_null(False),
        "'{}' is not a criterion of this export. Correct it, or delete the row.",
        criterion.fill_null(""),
    )
    scales = {}
    for name in names:
        criterion_scores = pl.select(pl.when(criterion == name).then(score)).to_series()
        scales[name] = resolve_scale(table, name, criterion_scores, scale or settings["scales"][name])
    is_score_missing = score.is_null() & criterion.is_not_null()
    warning = (
        f"{table.name}: no score on {table.format_line_numbers(is_score_missing)}; the other scores were "
        "read."
    )
    items = _select_item_rows(table)
    if items.frame.is_empty():
        raise InputError(f"{table.name} is an export that has lost its items. Export it again.")
    if "item_order" in table.frame.columns:
        order = items.parse_numbers("item_order").arg_sort(nulls_last=True)
        items = replace(items, frame=items.frame[order], lines=items.lines[order])
    metric_names = settings.get("metrics", [])
    prefixes = [*settings["extra"], *(["machine_score"] if metric_names else [])]
    return Ratings(
        rows=_read_rows(table.filter(score.is_not_null() & criterion.is_in(names)), prefixes),
        items=_read_items(items),
        scales=scales,
        design=settings["design"],
        known=_read_gold_scores(items),
        simulated=table.parse_flags(_get_optional_header(table, "simulated")).any(),
        warnings=(warning,) if is_score_missing.any() else (),
        metrics=_read_metrics(items, metric_names),
    )


def _read_metrics(items: Table, names: Sequence[str]) -> pl.DataFrame:
    """Read the metrics in `names`, except those whose column was deleted."""
    scores = {
        name: items.parse_numbers(header)
        for name in names
        if (header := _get_optional_header(items, f"machine_score.{name}"))
    }
    if not scores:
        return pl.DataFrame(schema=METRIC_KEYS)
    keys = {name: items.get_ids(_get_optional_header(items, name)) for name in METRIC_KEYS}
    return (
        pl.DataFrame(keys | scores)
        .drop_nulls(list(keys))
        .filter(pl.any_horizontal(pl.exclude(*keys).is_not_null()))
    )


def _select_item_rows(table: Table) -> Table:
    """Return one row per item, preferring non-control rows, since a control may hold a different text."""
    item, is_first = pl.col("item"), pl.col("item").is_first_distinct()
    rows = table.get_ids("item").to_frame("item")
    if "spans" in table.frame.columns:
        is_control = parse_row_types(table, _get_optional_header(table, "type")).is_in([*_CONTROL_TEXTS])
        rows = rows.with_columns(is_control=is_control)
        is_first = (pl.int_range(pl.len()) == pl.col("is_control").arg_min()).over(item)
    return table.filter(rows.select(is_first & item.is_not_null()).to_series())


def _get_optional_header(table: Table, header: str) -> str | None:
    return header if header in table.frame.columns else None


def _strip_column_prefix(header: str, prefix: str, reserved: pl.Schema) -> str:
    name = header.removeprefix(prefix)
    return header if name in reserved or not name else name


def _read_settings(table: Table) -> _Settings:
    from pydantic import TypeAdapter, ValidationError

    text = table.frame[SETTINGS]
    first = text.drop_nulls().first()
    table.reject_rows(
        text != str(first), "this row comes from a study with other settings. Analyse each export by itself."
    )
    try:
        return TypeAdapter(_Settings).validate_json(str(first))
    except ValidationError:
        raise InputError(f"{table.name}: the column '{SETTINGS}' was changed. Export it again.") from None


def _read_rows(table: Table, extra: Sequence[str]) -> pl.DataFrame:
    ids = {name: table.get_ids(name) for name in ("row", "rater", "output")}
    for name, column in ids.items():
        require_values(table, column, name)
    types = parse_row_types(table, _get_optional_header(table, "type"))
    prefixes = ("item.", "gold.", *(f"{title}." for title in extra))
    used = [name for name in table.frame.columns if name in _RESERVED_COLUMNS or name.startswith(prefixes)]
    extra_columns = get_extra_columns(table, used, _get_optional_header(table, "seconds"))
    rows = pl.DataFrame(
        {
            **ids,
            "row": table.parse_numbers("row").cast(pl.Int64, strict=False),
            "criterion": table.get_ids("criterion"),
            "score": table.parse_numbers("score"),
            "excluded": table.parse_flags(_get_optional_header(table, "excluded")),
            **({"pair": table.get_ids("pair")} if "pair" in table.frame.columns else {}),
            **{_strip_column_prefix(column.name, "rating.", ROW_SCHEMA): column for column in extra_columns},
        }
    ).with_columns(type=types)
    rows = rows.select(*ROW_SCHEMA, pl.exclude(*ROW_SCHEMA))
    rating = pl.struct("row", "rater", "output", "criterion", "type")
    is_first = rows.select(rating.is_first_distinct()).to_series()
    if not is_first.all():
        rating_values = pl.struct("score", "excluded")
        table.reject_rows(
            rows.select(rating_values != rating_values.first().over(rating)).to_series(),
            "this rating is listed under several items that share a text, and the copies differ. "
            "Make the same change in every copy whose 'row' is {}.",
            rows["row"],
        )
    return rows.filter(is_first).sort("row", maintain_order=True)


def _read_items(table: Table) -> pl.DataFrame:
    require_values(table, table.get_ids("output"), "output")
    columns = {name: table.get_ids(_get_optional_header(table, name)) for name in ITEM_SCHEMA}
    columns["metric"] = table.parse_numbers(_get_optional_header(table, "metric"))
    for column in table.frame:
        if column.name in _TEXT_COLUMNS or column.name.startswith("item."):
            columns[_strip_column_prefix(column.name, "item.", ITEM_SCHEMA)] = column
    if "translation" in columns and columns["translation"].count():
        columns["translation"] = columns["translation"].fill_null("")
    return pl.DataFrame(columns)


def _read_gold_scores(table: Table) -> pl.DataFrame:
    parts = [
        pl.DataFrame({"item": table.get_ids("item"), "score": table.parse_numbers(header)})
        .drop_nulls()
        .select("item", pl.lit(header.partition(".")[2] or None, pl.String).alias("criterion"), "score")
        for header in table.frame.columns
        if header.partition(".")[0] == "gold"
    ]
    return pl.concat([pl.DataFrame(schema=GOLD_SCHEMA), *parts])
