"""Results for each value of a column, such as the document or the domain."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from adequa.errors import InputError, LimitError
from adequa.progress import report_progress
from adequa.stats.arrays import Ints, find_indices
from adequa.stats.cells import SUBSET, get_layout
from adequa.stats.estimate import SYSTEM_SCHEMA
from adequa.stats.methods import Fit, score_subsets, subtract_rater_bias
from adequa.stats.ratings import METRIC_KEYS, Ratings
from adequa.stats.sampling import POSITION, STRATUM

MAX_GROUPS = 1000
GROUP_SCHEMA = pl.Schema({"group": pl.String(), **SYSTEM_SCHEMA})
_INTERNAL = {"row", "output", "criterion", "score", "excluded", "spans", POSITION, STRATUM}
# The rows, items and pairs of systems that are fitted at once, unless a single group has more.
_MAX_BATCH_SIZE = 250_000
_SYNONYMS = {"doc": "document", "docid": "document", "documentid": "document"}


def find_column(ratings: Ratings, requested: str) -> str:
    """Return the name of the item or row column that matches `requested`, ignoring case.

    Raises InputError if no column matches.
    """
    nonempty_columns: list[str] = [
        column.name for column in (*ratings.items, *ratings.rows) if column.count()
    ]
    names = {_normalize_name(name): name for name in reversed(nonempty_columns) if name not in _INTERNAL}
    if column_name := names.get(_normalize_name(requested)) or names.get(
        _SYNONYMS.get(_normalize_name(requested), "")
    ):
        return column_name
    raise InputError(
        f"There is no column {requested!r} to group by. Choose one of: {', '.join(sorted(names.values()))}."
    )


def score_groups(fit: Fit, criterion: str, column: str) -> pl.DataFrame:
    """Return the systems of each value of `column` (GROUP_SCHEMA), best first. A missing system is null.

    Raters are calibrated once, on all their rows. The rater model shrinks item scores towards their system's
    mean, which would hide differences between groups, so its groups average bias-corrected ratings. Raises
    LimitError beyond MAX_GROUPS.
    """
    # A group is a part of the test set, which the horizon and the metrics' means do not describe.
    sample = replace(fit.sample, design=replace(fit.sample.design, stages=()), metrics=METRIC_KEYS.to_frame())
    items, is_model = sample.items, fit.method == "model"
    rows = subtract_rater_bias(fit, criterion) if is_model else sample.select_scored_rows(criterion)
    is_item_column = column not in rows.columns or (column in items.columns and items[column].count() > 0)
    labels = (items if is_item_column else rows)[column].cast(pl.String).rename("group")
    # Numbers sort as numbers, and rows without a value come last.
    order = [pl.col("group").cast(pl.Float64, strict=False), pl.col("group")]
    names = labels.unique().to_frame().sort(order, nulls_last=True).to_series()
    group = pl.Series(SUBSET, find_indices(labels, names))
    layout, lacks_systems = get_layout(items), not items["system"].count()
    items = items.with_columns(output=layout.output, system=pl.lit("") if lacks_systems else "system")
    rows = rows.with_columns(output=find_indices(rows["output"], layout.outputs))
    rows = _align_to_model_means(fit, rows, items) if is_model else rows
    if is_item_column:
        items = items.with_columns(group)
        rows = rows.join(items.select("output", SUBSET).unique(), on="output", maintain_order="left")
    else:
        rows = rows.with_columns(group)
    if (count := rows[SUBSET].n_unique()) > MAX_GROUPS:
        raise LimitError(
            f"The column {column!r} has {count:,} values; at most {MAX_GROUPS:,} can be compared."
        )
    method = "mean" if is_model else fit.method
    # Where systems share outputs, the weights of pairwise comparisons depend on the unrated items too.
    keeps_unrated = method == "pairwise" and len(layout.outputs) < items.height
    tables = [pl.DataFrame(schema={SUBSET: pl.Int64, **SYSTEM_SCHEMA})]
    for groups, batch in _iter_batches(replace(sample, rows=rows, items=items), keeps_unrated):
        systems = score_subsets(batch, criterion, method)
        tables.append(systems.select(pl.Series(SUBSET, groups[systems["subset"].to_numpy()]), *SYSTEM_SCHEMA))
    table = pl.concat(tables).sort(SUBSET, maintain_order=True)
    table = table.select(names.gather(table[SUBSET]), *SYSTEM_SCHEMA)
    return table.with_columns(system=pl.lit(None, pl.String)) if lacks_systems else table


def _iter_batches(sample: Ratings, keeps_unrated: bool) -> Iterator[tuple[Ints, Ratings]]:
    """Yield the sorted indices and the ratings of batches of groups with equally many rated systems.

    `sample` has integer outputs and each row's group in SUBSET. If its items lack that column, they belong to
    every group. A group has only the items that it rated, unless `keeps_unrated` is true.
    """
    rows, items, is_item_column = sample.rows, sample.items, SUBSET in sample.items.columns
    rated_items = items.join(
        rows.select("output", SUBSET).unique(),
        on=["output", SUBSET] if is_item_column else "output",
        maintain_order="left",
    )
    counts = (
        rated_items.group_by(SUBSET)
        .agg(system_count=pl.col("system").drop_nulls().n_unique(), item_count=pl.len())
        .filter(pl.col("system_count") > 0)
        .join(rows.group_by(SUBSET).agg(row_count=pl.len()), on=SUBSET)
        .cast(pl.Int64)
        .sort(SUBSET)
    )
    item_count = items.height if keeps_unrated and not is_item_column else pl.col("item_count")
    size = pl.col("row_count") + item_count + pl.col("system_count") ** 2
    batches = counts.group_by(
        "system_count",
        size.cum_sum().over("system_count").alias("batch") // _MAX_BATCH_SIZE,
        maintain_order=True,
    ).agg(SUBSET)[SUBSET]
    # Groups share no output.
    output, done_count = pl.col(SUBSET) * items.height + pl.col("output"), 0
    for groups in batches:
        report_progress("Scoring each group", done_count / counts.height)
        is_in_batch = pl.col(SUBSET).is_in(groups.implode())
        if keeps_unrated and not is_item_column:
            batch_items = groups.to_frame(SUBSET).join(items, how="cross", maintain_order="left_right")
        else:
            batch_items = (items if keeps_unrated else rated_items).filter(is_in_batch)
        yield (
            groups.to_numpy(),
            replace(
                sample,
                rows=rows.filter(is_in_batch).with_columns(output=output),
                items=batch_items.sort(SUBSET, maintain_order=True).with_columns(output=output),
            ),
        )
        done_count += len(groups)


def _align_to_model_means(fit: Fit, rows: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` shifted so that each system's mean equals the model's. Outputs are layout indices."""
    plain_means = rows.group_by("output").agg(plain=pl.mean("score"))
    shifts = (
        items.select("system", "output", score=fit.estimate.outputs["score"].gather(items["output"]))
        .join(plain_means, on="output")
        .with_columns(shift=(pl.col("score") - pl.col("plain")).mean().over("system"))
        .group_by("output")
        .agg(pl.mean("shift"))
    )
    row_shifts = rows.select("output").join(shifts, on="output", how="left", maintain_order="left")
    return rows.with_columns(pl.col("score") + row_shifts["shift"])


def _normalize_name(name: str) -> str:
    return "".join(letter for letter in name.casefold() if letter.isalnum())
