"""Input checks that warn if a system's file is the wrong one or is misaligned with the source."""

import polars as pl

from adequa.formats.tables.columns import format_truncated_list

# With fewer segments, the checks give false positives by chance.
_MIN_SEGMENT_COUNT = 30
# Lengths are compared only if the source lengths have at least this coefficient of variation.
_MIN_LENGTH_VARIATION = 0.35
# The correlation between source length and translation length is typically above 0.8.
_MIN_CORRELATION = 0.3
_MAX_CORRELATION_GAP = 0.3


def get_alignment_warnings(items: pl.DataFrame) -> list[str]:
    """Return warnings about systems that copy the source, duplicate each other or are misaligned."""
    source_length, target_length = (
        pl.col("source").str.len_chars(),
        pl.col("translation").fill_null("").str.len_chars(),
    )
    systems = (
        items.drop_nulls("system")
        .with_columns(content=pl.struct("segment", "translation").hash())
        .group_by("system", maintain_order=True)
        .agg(
            size=pl.len(),
            copied=(pl.col("source") == pl.col("translation")).mean(),
            length_variation=source_length.std() / source_length.mean(),
            length_correlation=pl.corr(source_length, target_length, method="spearman").fill_nan(None),
            content=pl.sum("content"),
        )
        .filter(pl.col("size") >= _MIN_SEGMENT_COUNT)
    )
    is_copy, correlation = pl.col("copied") > 0.9, pl.col("length_correlation")
    threshold = pl.max_horizontal(_MIN_CORRELATION, correlation.filter(~is_copy).max() - _MAX_CORRELATION_GAP)
    misaligned = systems.filter(pl.col("length_variation") >= _MIN_LENGTH_VARIATION, correlation < threshold)[
        "system"
    ]
    # A source that names a recording or a picture has an uninformative length.
    misaligned = misaligned.clear() if "media" in items.columns else misaligned
    identical_groups = systems.group_by("content", maintain_order=True).agg("system")["system"].to_list()
    warnings = [
        f"The system {name!r} repeats the source. Check its file."
        for name in systems.filter(is_copy)["system"]
    ]
    warnings += [
        f"These systems have the same text throughout: {format_truncated_list(names)}."
        for names in identical_groups
        if names[1:]
    ]
    if len(misaligned):
        warnings.append(
            f"Line lengths do not follow the source's in: {format_truncated_list(misaligned)}. Check that "
            "lines match up."
        )
    return warnings + _get_untranslated_warnings(items)


def _get_untranslated_warnings(items: pl.DataFrame) -> list[str]:
    """Return a warning about segments that no system translated, which may be section headings."""
    is_empty = pl.col("translation").fill_null("").str.strip_chars() == ""
    candidates = items.filter(
        pl.col("segment").is_in(pl.col("segment").filter(is_empty).implode(), nulls_equal=True)
    )
    untranslated = candidates.filter(is_empty.all().over("segment"), pl.len().over("segment") > 1)
    if untranslated.is_empty():
        return []
    sources = untranslated["source"].unique(maintain_order=True).str.head(40)
    return [
        f"No system translated {format_truncated_list(map(repr, sources), 3)}. Such rows count as failures "
        "of every system. If they are headings or totals, make the study again without them."
    ]
