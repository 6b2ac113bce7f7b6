"""Builds the review sheet of a consensus, and estimates the corpus's error rate from its spot checks."""

from dataclasses import dataclass, replace

import polars as pl

from adequa.formats.translations.review_sheets import SPOT_CHECK, compute_row_checksums
from adequa.reports.formatting import format_count

MAX_SPOT_CHECKS = 50
MAX_ALTERNATIVES = 3


@dataclass(frozen=True)
class SpotCheck:
    """The outcome of reviewing a random sample of the segments that were not flagged for review.

    `drawn` is the sample size. `reviewed` and `changed` count the sampled segments that were reviewed and
    changed; both include the `rejected` ones, which were marked wrong without a correction. `missing` counts
    those deleted from the sheet.

    `low` and `high` bound the exact 95% interval of the proportion that needs a change. They are None until
    the whole sample is reviewed, because skipped and deleted rows are not missing at random.
    """

    drawn: int
    reviewed: int
    changed: int
    rejected: int
    missing: int
    low: float | None = None
    high: float | None = None

    def describe_error_rate(self, unchecked_count: int) -> str:
        action = "changed or rejected" if self.rejected else "changed"
        summary = f"The reviewer {action} {self.changed:,} of {format_count(self.drawn, 'random spot check')}"
        if self.missing:
            return (
                f"{summary}, but the sheet lacks {self.missing:,} of them. An estimate of the corpus's "
                "quality needs every one: put the rows back, each corrected "
                "or with yes or no under 'reviewed'."
            )
        if self.low is None or self.high is None:
            return (
                f"{summary} and left {self.drawn - self.reviewed:,} unmarked. For an estimate of the "
                "corpus's quality, write yes under 'reviewed' for each that is right."
            )
        if not unchecked_count:
            return f"{summary}."
        return (
            f"{summary}, so expect {self.changed / self.drawn:.0%} (95% interval {self.low:.0%} to "
            f"{self.high:.0%}) of the {format_count(unchecked_count, 'other sure sentence')} to need a "
            "change."
        )


def evaluate_spot_checks(fixes: pl.DataFrame) -> SpotCheck | None:
    """Return the spot check counts in `fixes`, the rows of a review sheet, or None if it has no spot checks.

    For k changes in n checks, the exact binomial interval runs from the 2.5% quantile of Beta(k, n - k + 1)
    to the 97.5% quantile of Beta(k + 1, n - k).
    """
    if (rows := fixes.drop_nulls("spot")).is_empty():
        return None
    # Concatenated sheets contain several samples, each of which must be complete.
    draws = rows.group_by("drawn", "spot").len().group_by("drawn").agg(pl.col("len").max())
    drawn = max(rows.height, int((draws["drawn"] * draws["len"]).sum()))
    rejected = int(rows["rejected"].sum())
    reviewed, changed = (int(rows[name].sum()) + rejected for name in ("reviewed", "changed"))
    check = SpotCheck(drawn, reviewed, changed, rejected, drawn - rows.height)
    if reviewed < drawn:
        return check
    from scipy.special import betaincinv  # slow to import, and most runs have no spot checks

    low = betaincinv(changed, drawn - changed + 1, 0.025) if changed else 0
    high = betaincinv(changed + 1, drawn - changed, 0.975) if changed < drawn else 1
    return replace(check, low=float(low), high=float(high))


def apply_rejections(segments: pl.DataFrame, fixes: pl.DataFrame) -> pl.DataFrame:
    """Return `segments` with those that the reviewer rejected without a fix flagged for review."""
    is_rejected = pl.col("segment").is_in(fixes.filter("rejected")["segment"].implode())
    return segments.with_columns(
        review=pl.col("review") | is_rejected,
        reason=pl.when(is_rejected).then(pl.lit("the reviewer rejected it")).otherwise("reason"),
        confidence=pl.when(is_rejected).then(0.0).otherwise("confidence"),
    )


def build_review_sheet(segments: pl.DataFrame, candidates: pl.DataFrame) -> pl.DataFrame:
    """Return the sheet of segments for a reviewer to correct, with alternatives from `candidates`.

    It lists the flagged segments by ascending confidence, then random spot checks, then the already reviewed
    segments, so that their corrections are preserved.
    """
    accepted = segments.filter(~pl.col("review"), ~pl.col("reviewed"))
    numbered = pl.format(f"{SPOT_CHECK} {{}} of {{}}", pl.int_range(pl.len()) + 1, pl.len())
    rows = pl.concat(
        [
            segments.filter("review").sort("confidence", maintain_order=True),
            accepted.sample(min(MAX_SPOT_CHECKS, accepted.height), seed=0).with_columns(reason=numbered),
            segments.filter("reviewed"),
        ]
    )
    alternatives = (
        candidates.join(rows.select("segment", chosen="text"), on="segment", maintain_order="left")
        .with_columns(pl.col("text", "chosen").str.normalize("NFC"))
        .filter(pl.col("text") != pl.col("chosen"), pl.col("share") > 0)
        .sort("share", descending=True, maintain_order=True)
        .group_by("segment")
        .agg(others=pl.col("text").unique(maintain_order=True))
    )
    return rows.join(alternatives, on="segment", how="left", maintain_order="left").select(
        "segment",
        "source",
        "text",
        pl.when("reviewed").then(pl.lit("yes")).alias("reviewed"),
        "reason",
        *(
            pl.col("others").list.get(index, null_on_oob=True).alias(f"alternative {index + 1}")
            for index in range(MAX_ALTERNATIVES)
        ),
        shown=compute_row_checksums(rows["segment"], rows["text"]),
    )
