"""Imports past studies from marketplace results, tables of task times, pilot ratings and adequa exports."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.formats.external import mturk
from adequa.formats.ratings.criteria import COMMON_CRITERIA
from adequa.formats.ratings.export_layout import SETTINGS
from adequa.formats.ratings.reader import RATING_COLUMNS, read_ratings, split_pairs
from adequa.formats.tables.columns import (
    ITEM_COLUMNS,
    Synonyms,
    format_truncated_list,
    get_known_headers,
    normalize_header,
)
from adequa.formats.tables.lenient_reader import PartialTable, read_table_leniently
from adequa.formats.tables.mapping import LIST_ROLES, MappingError
from adequa.formats.tables.reader import Table
from adequa.formats.tables.source import Source
from adequa.formats.tables.times import read_times
from adequa.stats import pay
from adequa.stats.forecast.history import PastStudy, Share, format_pair_key, summarize_timing
from adequa.stats.forecast.noise import measure_noise
from adequa.stats.gold import check_gold
from adequa.stats.ratings import Ratings, Scale
from adequa.text.languages import parse_pair

TASK_COLUMNS: Synonyms = {
    "started": ("accept_time accepted accepted_at started_at start_time start started_datetime",),
    "ended": (
        "submit_time submitted submitted_at completed_at end_time end finished_at completed_date_time",
    ),
    "work_seconds": ("work_time_in_seconds time_taken seconds duration",),
    "published": ("creation_time published_at",),
    "status": ("assignment_status qc passed_qc",),
    "batch": ("batch_id requester_annotation",),
    "reward": (),
    "task_size": (),
    "pair": ITEM_COLUMNS["pair"],
    "source_language": (*ITEM_COLUMNS["source_language"], "src"),
    "target_language": (ITEM_COLUMNS["target_language"][0], "trg tgt"),
}
# In a table that names no batches, a pause this long between tasks starts a new one.
BATCH_GAP_HOURS = 12
MIN_TASKS = 3

_FAILED_STATUSES = ["rejected", "bad", "failed", "fail", "false", "no", "0"]
_PASSED_STATUSES = [
    "approved",
    "submitted",
    "awaitingreview",
    "good",
    "passed",
    "pass",
    "ok",
    "true",
    "yes",
    "1",
]
_UNFINISHED_STATUSES = ["returned", "timedout", "active", "reserved"]


@dataclass(frozen=True)
class HistoryOptions:
    """The user's options for an import. `reward` and `task_size` are defaults for files that lack them."""

    pair: tuple[str, str]
    gold: pl.DataFrame | None = None
    task_size: int | None = None
    reward: float | None = None
    currency: str = "USD"
    columns: Mapping[str, str] | None = None


@dataclass(frozen=True)
class HistoryImport:
    """The result of an import: past studies keyed by a digest that is stable across files, and warnings."""

    studies: dict[str, PastStudy]
    problems: tuple[str, ...] = ()


def read_history(source: Source, options: HistoryOptions) -> HistoryImport:
    """Read past studies from a marketplace's results, a table of task times, or ratings.

    The format is detected from the headers of `source`. Raises InputError if it has no usable rows for
    `options.pair`.
    """
    headers = {
        *get_known_headers(TASK_COLUMNS, options.columns),
        *get_known_headers(RATING_COLUMNS),
        *COMMON_CRITERIA,
    }
    partial_table = read_table_leniently(source, {*headers, *mturk.HEADERS})
    keys = {normalize_header(header) for header in partial_table.table.frame.columns}
    if mturk.is_batch(partial_table.table):
        return _read_tasks(mturk.select_valid_assignments(partial_table), "Mechanical Turk", options)
    if {"submissionid", "participantid"} <= keys or {"sessionid", "participantid", "timetaken"} <= keys:
        return _read_tasks(partial_table, "Prolific", options)
    explicit_roles = {*(options.columns or {})}
    has_scores = (
        "score" in explicit_roles
        or keys & COMMON_CRITERIA
        or partial_table.table.match_headers({"score": RATING_COLUMNS["score"]})
    )
    if not has_scores and (explicit_roles | {*partial_table.table.match_headers(TASK_COLUMNS)}) & {
        "started",
        "ended",
    }:
        return _read_tasks(partial_table, "task times", options)
    return _read_ratings(source, partial_table, options)


def build_past_studies(ratings: Ratings, options: HistoryOptions) -> dict[str, PastStudy]:
    """Return the past study for a pilot or an adequa study, keyed by its digest.

    The result is empty if `ratings` give neither rater noise nor timing for scores on a scale.
    """
    if not _has_scale_scores(ratings):
        return {}
    noise, poor = measure_noise(ratings, options.gold)
    rows = ratings.rows.filter(pl.col("criterion") == next(iter(ratings.scales)))
    study = PastStudy("pilot", noise=noise, poor=poor)
    # The identity uses only the scores, since a spreadsheet may rewrite the ids.
    identity: object = sorted(rows.group_by("output").agg(pl.col("score").sort())["score"].to_list())
    # Marking errors takes longer than a rating.
    if {"task", "time", "seconds"} <= {*rows.columns} and "spans" not in rows.columns:
        time_frame = pl.DataFrame({"time": rows["time"].cast(pl.String)})
        rows = rows.with_columns(time=read_times(Table("", time_frame, rows["row"]), "time")).drop_nulls(
            "time"
        )
        tasks = rows.group_by("task").agg(ended=pl.max("time"), seconds=pl.sum("seconds"), size=pl.len())
        tasks = tasks.filter(pl.col("seconds") > 0).with_columns(started=pl.col("ended") - pl.col("seconds"))
        if tasks.height >= MIN_TASKS:
            identity, timed = _summarize_batch(
                tasks.with_columns(published=None, reward=_compute_reward_hours(options)), "adequa"
            )
            study = replace(timed, noise=noise, poor=poor)
    return {_compute_study_digest(options, identity): study} if study.noise or study.timing else {}


def _has_scale_scores(ratings: Ratings) -> bool:
    return next(iter(ratings.scales)) not in ("mqm", "rank", "edit_rate")


def _read_ratings(source: Source, partial_table: PartialTable, options: HistoryOptions) -> HistoryImport:
    name = partial_table.table.name
    if SETTINGS not in partial_table.table.frame.columns:
        single = {role: h for role, h in (options.columns or {}).items() if role not in (*LIST_ROLES, "grid")}
        role_headers = partial_table.table.match_headers(RATING_COLUMNS, single)
        for column in ("rater", "item" if "item" in role_headers else "segment"):
            if column in role_headers:
                partial_table = partial_table.drop_rows(
                    partial_table.table.get_ids(role_headers[column]).is_null(), f"it names no {column}"
                )
        if "score" in role_headers:
            numbers, unreadable = partial_table.table.try_parse_numbers(role_headers["score"])
            if numbers.count():  # else the scores may be words
                partial_table = partial_table.drop_rows(unreadable, "its score is not a number")
    source_table = partial_table.require_rows().table.frame if partial_table.problems else source
    try:
        # The raters' noise is the same in either direction.
        ratings = read_ratings(source_table, columns=options.columns, lower_is_better=False)
    except MappingError as error:  # `history import` has no --criterion
        interpretations = [
            interpretation for interpretation in error.interpretations if not interpretation.options
        ]
        raise MappingError(error.problem, error.column, interpretations) from None
    if ratings.simulated:
        raise InputError(f"{name} holds simulated ratings, which say nothing about a real crowd.")
    if not _has_scale_scores(ratings):
        raise InputError(f"{name} holds MQM, ranks or edits. The forecast learns from scores on a scale.")
    parts = split_pairs(ratings)
    matching_parts = [part for pair, part in parts.items() if _is_requested_pair(pair, options)]
    if not matching_parts:
        raise _build_pair_mismatch_error(name, list(parts), options)
    problems = [*partial_table.problems, *matching_parts[0].warnings]
    if options.gold is not None:
        problems += check_gold(matching_parts, options.gold)
    studies = {
        digest: study
        for part in matching_parts
        for digest, study in build_past_studies(part, options).items()
    }
    if not studies:
        raise InputError(f"{name} has too few items with a second rater to show how raters differ.")
    if options.gold is not None and not any(
        each.noise and each.noise.expert_items for each in studies.values()
    ):
        problems.append(f"{name}: the gold is on another scale or covers too few items, so it is not used.")
    return HistoryImport(studies, tuple(problems))


def _read_tasks(partial_table: PartialTable, source: str, options: HistoryOptions) -> HistoryImport:
    role_headers = partial_table.table.match_headers(TASK_COLUMNS, options.columns)
    for role in ("started", "ended"):
        if role not in role_headers:
            raise partial_table.table.build_missing_column_error(role)
    partial_table = _filter_by_pair(partial_table, role_headers, options)
    status = _read_statuses(partial_table.table, role_headers)
    screened_out = Share(
        int((status == "screenedout").sum()), int((~status.is_in(_UNFINISHED_STATUSES)).sum())
    )
    partial_table = replace(partial_table, table=partial_table.table.filter(status != "screenedout"))
    partial_table = partial_table.drop_rows(
        _read_statuses(partial_table.table, role_headers).is_in(_UNFINISHED_STATUSES),
        "the work was not finished",
    )
    partial_table = partial_table.drop_rows(
        ~partial_table.table.frame.select(pl.struct(pl.all()).is_first_distinct()).to_series(),
        "it repeats a row",
    )
    tasks = _build_task_frame(partial_table.table, role_headers, options)
    is_valid = (tasks["ended"] >= tasks["started"]).fill_null(False)
    partial_table = partial_table.drop_rows(
        ~is_valid, "its times are missing, unreadable or in the wrong order"
    ).require_rows()
    tasks, problems = tasks.filter(is_valid), list(partial_table.problems)
    ratings = mturk.unpack_ratings(partial_table.table) if source == "Mechanical Turk" else pl.DataFrame()
    if ratings.height:
        sizes = dict(ratings.group_by("line").len().rows())
        tasks = tasks.with_columns(size=pl.col("line").replace_strict(sizes, default=None))
    studies = {}
    batches = _split_batches(tasks, by_pauses=source == "task times" and "batch" not in role_headers)
    min_batch_size = min(MIN_TASKS, max(batch.height for batch in batches))
    for batch in batches:
        if batch.height < min_batch_size:
            remaining = partial_table.drop_rows(
                partial_table.table.lines.is_in(batch["line"].implode()), "its batch is too small"
            )
            problems.append(remaining.problems[-1])
            continue
        identity, study = _summarize_batch(batch, source)
        if (reviewed := batch.filter(pl.col("status").is_in(_FAILED_STATUSES + _PASSED_STATUSES))).height:
            study = replace(
                study, poor=Share(int(reviewed["status"].is_in(_FAILED_STATUSES).sum()), reviewed.height)
            )
        if ratings.height:
            rated = ratings.join(batch, on="line", how="semi", maintain_order="left").drop("line")
            study = replace(
                study,
                noise=measure_noise(read_ratings(rated, scale=Scale(0, 100, 1)))[0] if rated.height else None,
            )
        studies[_compute_study_digest(options, identity)] = replace(
            study, screened_out=screened_out if screened_out.count else None
        )
        screened_out = Share(0, 0)
    if not tasks["size"].count():
        problems.append(
            Message(
                f"{partial_table.table.name} does not say how many items a task had. Import it ",
                Setting("task_size", preposition="with"),
                " to learn the time that a rating takes.",
            )
        )
    return HistoryImport(studies, tuple(problems))


def _read_statuses(table: Table, role_headers: Mapping[str, str]) -> pl.Series:
    return (
        table.get_ids(role_headers.get("status"))
        .fill_null("")
        .str.to_lowercase()
        .str.replace_all(r"[\W_]", "")
    )


def _compute_reward_hours(options: HistoryOptions) -> float | None:
    return options.reward and options.reward / pay.RECOMMENDED_HOURLY[options.currency]


def _build_task_frame(table: Table, role_headers: Mapping[str, str], options: HistoryOptions) -> pl.DataFrame:
    def parse_positive_numbers(name: str) -> pl.Expr:
        if name not in role_headers:
            return pl.lit(None, pl.Float64)
        stripped = table.frame.select(pl.col(role_headers[name]).str.replace_all(r"[$£\s]", ""))
        numbers = replace(table, frame=stripped).try_parse_numbers(role_headers[name])[0]
        return pl.when(numbers.is_between(0.001, 10**6)).then(numbers)

    reward_texts = table.get_ids(role_headers.get("reward"))
    hourly = pl.lit(pay.RECOMMENDED_HOURLY[options.currency])
    for currency, symbol in pay.SYMBOLS.items():
        has_symbol = reward_texts.str.contains(symbol, literal=True)
        hourly = pl.when(has_symbol).then(pay.RECOMMENDED_HOURLY[currency]).otherwise(hourly)
    times = {name: read_times(table, role_headers.get(name)) for name in ("published", "started", "ended")}
    # A work time far below the elapsed time has a misparsed thousands separator, as in 1.539.
    elapsed_seconds, work_seconds = (
        pl.col("ended") - pl.col("started"),
        parse_positive_numbers("work_seconds"),
    )
    return pl.DataFrame(
        {"line": table.lines, "status": _read_statuses(table, role_headers), **times}
    ).with_columns(
        batch=table.get_ids(role_headers.get("batch")),
        seconds=pl.when(work_seconds > elapsed_seconds / 100).then(work_seconds).otherwise(elapsed_seconds),
        size=pl.coalesce(parse_positive_numbers("task_size"), pl.lit(options.task_size, pl.Float64)),
        reward=pl.coalesce(
            parse_positive_numbers("reward") / hourly, pl.lit(_compute_reward_hours(options), pl.Float64)
        ),
    )


def _split_batches(tasks: pl.DataFrame, *, by_pauses: bool) -> list[pl.DataFrame]:
    tasks = tasks.sort("started")
    if by_pauses:
        is_new = pl.col("started").diff().fill_null(0) >= BATCH_GAP_HOURS * 3600
        tasks = tasks.with_columns(batch=is_new.cum_sum())
    return tasks.partition_by("batch")


def _summarize_batch(tasks: pl.DataFrame, source: str) -> tuple[object, PastStudy]:
    """Return an identifying key for the batch `tasks`, and a PastStudy with its timing statistics.

    The key is the end and start time of the first submitted task, which a later download of the batch also
    contains.
    """
    published = pl.min_horizontal(pl.min("published"), pl.min("started"))
    times = tasks.select(pl.col("started", "ended") - published, "seconds").to_numpy().T
    size, reward = tasks.select(pl.col("size", "reward").cast(pl.Float64).median()).row(0)
    first = tasks.sort("ended", "started").select(pl.col("ended", "started").round()).row(0)
    return first, PastStudy(source, timing=summarize_timing(times[0], times[1], times[2], size, reward))


def _filter_by_pair(
    partial_table: PartialTable, role_headers: Mapping[str, str], options: HistoryOptions
) -> PartialTable:
    table = partial_table.table
    pairs = table.get_ids(role_headers.get("pair"))
    if {"source_language", "target_language"} <= role_headers.keys():
        pairs = (
            table.get_ids(role_headers["source_language"])
            + ":"
            + table.get_ids(role_headers["target_language"])
        )
    pairs = pairs.fill_null("").str.replace_all("'", "")
    matching_pairs = [pair for pair in pairs.unique() if _is_requested_pair(pair, options)]
    others = sorted({*pairs.unique()} - {*matching_pairs})
    if not matching_pairs:
        raise _build_pair_mismatch_error(table.name, others, options)
    if not others:
        return partial_table
    is_match = pairs.is_in(matching_pairs)
    pair_list = format_truncated_list(others).replace(":", "-")
    warning = f"{table.name}: left out {(~is_match).sum():,} rows of other pairs ({pair_list})."
    return PartialTable(table.filter(is_match), (*partial_table.problems, warning))


def _is_requested_pair(pair_text: str, options: HistoryOptions) -> bool:
    """Return whether `pair_text` is `options.pair`. Text that is no valid pair counts as a match."""
    try:
        return format_pair_key(parse_pair(pair_text)) == format_pair_key(options.pair)
    except InputError:
        return True


def _build_pair_mismatch_error(name: str, pairs: list[str], options: HistoryOptions) -> InputError:
    others = format_truncated_list(pairs).replace(":", "-")
    return InputError(
        Message(
            f"{name} holds {others}, not {'-'.join(options.pair)}. Give its pair ",
            Setting("pair", preposition="with"),
            ".",
        )
    )


def _compute_study_digest(options: HistoryOptions, identity: object) -> str:
    return hashlib.sha256(repr((format_pair_key(options.pair), identity)).encode()).hexdigest()
