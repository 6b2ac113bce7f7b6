"""Decides which columns of a ratings table hold the scores, or raises MappingError with the alternatives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from adequa.errors import Message, Setting
from adequa.formats.ratings.criteria import (
    COMMON_CRITERIA,
    SCORE_COLUMNS,
    SCORE_WORDS,
    Scores,
    get_criterion_name,
    read_scores,
)
from adequa.formats.ratings.direction import is_measure_header
from adequa.formats.ratings.numeric_columns import (
    drop_summaries,
    find_ambiguous_columns,
    find_numeric_headers,
    read_numbers,
    select_constant_per_item,
    select_on_scale,
)
from adequa.formats.ratings.rows import find_generic_id_header, is_non_score_header
from adequa.formats.ratings.scales import have_common_scale
from adequa.formats.ratings.score_headers import (
    HeaderValues,
    find_grid,
    find_rater_headers,
    has_rater_word,
    parse_grid_headers,
    parse_name_headers,
    propose_grid_roles,
)
from adequa.formats.ratings.score_interpretations import list_interpretations
from adequa.formats.ratings.summary_columns import format_headers
from adequa.formats.ratings.wide_tables import explode_lists, has_list_cells, unpivot_scores
from adequa.formats.tables.columns import (
    find_header,
    format_truncated_list,
    normalize_header,
    split_header_words,
)
from adequa.formats.tables.mapping import (
    Interpretation,
    MappingError,
    Proposal,
    check_columns_assigned,
    join_headers,
)
from adequa.stats.rankings import is_ranking

# The criteria that have a method of their own, by the key of their header.
_MEASURES = {"rank": "rank", "ranks": "rank", "ranking": "rank", "mqm": "mqm", "editrate": "edit_rate"}


@dataclass(frozen=True)
class ScoreColumns:
    """The score columns of a ratings table.

    `headers` maps each criterion to its column in `proposal.table`, which may have been unpivoted. For an
    unpivoted table, `label` holds the score words that all original headers shared, such as "rank".
    """

    proposal: Proposal
    headers: Mapping[str, str]
    warnings: Sequence[str] = ()
    label: str | None = None


def read_mapped_scores(
    mapped: ScoreColumns, criteria: Sequence[str] | None
) -> tuple[Proposal, Scores, dict[str, str]]:
    """Expand list cells into rows and read the scores. Return the final Proposal, the Scores and labels.

    A criterion's label is the text from which its direction is parsed: its header, or its name.
    """
    headers = list(mapped.headers.values())
    proposal = replace(mapped.proposal, lists={**mapped.proposal.lists, "scores": headers})
    has_lists = any(has_list_cells(proposal.table.frame[header]) for header in headers)
    proposal = explode_lists(proposal, headers) if has_lists else proposal
    generic_id_header = find_generic_id_header(proposal, *["index"] * has_lists)
    # A generic id that is unique per row identifies ratings, so the texts identify the items instead.
    if generic_id_header and not (
        "source" in proposal.roles and proposal.table.frame[generic_id_header].is_unique().all()
    ):
        proposal = proposal.assign_roles(item=generic_id_header)
    if len(headers) > 1:
        proposal = proposal.assign_roles(criterion=None)
    scores = read_scores(proposal.table, mapped.headers, proposal.roles.get("criterion"), criteria)
    labels = {
        name: header if mapped.label is None else mapped.label for name, header in mapped.headers.items()
    }
    if "criterion" in proposal.roles:
        [label] = labels.values()
        labels = {name: label or name for name in scores.by_criterion}
        labels |= {n: n if is_ranking(n) else f"{n} {label}".strip() for n in labels if is_measure_header(n)}
    return proposal, scores, labels


def map_score_columns(proposal: Proposal, criteria: Sequence[str] | None, grid: str | None) -> ScoreColumns:
    """Return the ScoreColumns of a table in any layout, unpivoting a wide table.

    `grid` is a comma-separated list with the role of each part of a compound header such as "Sentence 1
    [System A]". Raises MappingError if the score columns are ambiguous.
    """
    numeric = find_numeric_headers(proposal)
    values, header_warnings = _parse_wide_headers(proposal, numeric, grid)
    if not values:
        return map_criterion_columns(proposal, numeric, criteria, may_be_wide=True)
    first = next(iter(values))
    roles = " and ".join(f"{role}s" for role in values[first] if role != "criterion")
    header_warnings.append(f"These columns were read as {roles or 'criteria'}: {format_headers([*values])}.")
    shared = [
        word
        for word in split_header_words(first)
        if all(word in split_header_words(header) for header in values)
    ]
    label = " ".join(word for word in shared if _is_score_header(word))
    reshaped = unpivot_scores(proposal, values)
    warnings = [Message(f"{proposal.table.name}: ", warning) for warning in header_warnings]
    return ScoreColumns(reshaped, {"score": reshaped.roles["score"]}, warnings, label)


def _parse_wide_headers(
    proposal: Proposal, numeric: Sequence[str], grid: str | None
) -> tuple[HeaderValues, list[str]]:
    """Return the rater, system or segment that each score header names, and warnings. Return {} for a long
    table.
    """
    table, roles = proposal.table, proposal.roles
    for role in ("system", "rater"):
        if names := proposal.lists.get(f"{role}s"):
            unused_headers = [header for header in numeric if not is_non_score_header(header)]
            return parse_name_headers(names, role), [
                f"No scores were read from {format_truncated_list(unused_headers)}."
            ] * bool(unused_headers)
    if grid:
        parts = [role.strip().lower() for role in grid.split(",")]
        return parse_grid_headers(table, find_grid(numeric, proposal.get_unassigned_headers()), parts), []
    if "score" in roles:
        return {}, []
    if not roles.keys() & {"item", "segment", "source"}:
        split = find_grid(numeric, proposal.get_unassigned_headers())
        parts = [role or "" for role in propose_grid_roles(split)]
        if len(split) > 1 and "segment" in parts and len({*parts} - {*roles, ""}) == len(parts):
            return parse_grid_headers(table, split, parts), []
    headers = [] if "rater" in roles else find_rater_headers(proposal.get_unassigned_headers())
    if not {*headers} & {*numeric}:
        return {}, []
    candidates = [
        header for header in numeric if not header.startswith((*headers,)) or not is_non_score_header(header)
    ]
    candidates = [
        h
        for h in candidates
        if h not in headers
        and normalize_header(h) not in SCORE_WORDS
        and (has_rater_word(h) or not is_non_score_header(h))
    ]
    others = select_on_scale(table, candidates, headers)
    kept, warnings = drop_summaries(table, [*headers, *others])
    interpretation = Interpretation(
        f"{format_truncated_list(kept)} are raters", {"raters": join_headers(kept)}
    )
    check_columns_assigned(
        proposal, [header for header in others if header in kept], "scores", [interpretation]
    )
    return parse_name_headers(kept, "rater"), warnings


def map_criterion_columns(
    proposal: Proposal, numeric: Sequence[str], criteria: Sequence[str] | None, *, may_be_wide: bool
) -> ScoreColumns:
    """Return the single score column, or one column per criterion, among the `numeric` headers.

    Raises MappingError if the choice is ambiguous. With `may_be_wide`, that includes columns that could also
    be systems or raters.
    """
    table, roles = proposal.table, proposal.roles
    score_headers = [roles["score"]] if "score" in roles else _find_score_headers(proposal, numeric)
    if criteria and not ("criterion" in roles and len(score_headers) == 1):
        return ScoreColumns(proposal, _find_named_criteria(proposal, criteria, score_headers))
    criterion_headers = [h for h in numeric if get_criterion_name(h) in COMMON_CRITERIA]
    criterion_headers = [] if score_headers and "criterion" in roles else criterion_headers
    if "score" in roles and not criterion_headers:
        return ScoreColumns(proposal, {"score": roles["score"]})
    known = [*score_headers, *criterion_headers]
    unknown = [
        h for h in numeric if h not in known and not is_non_score_header(h, is_beside_scores=bool(known))
    ]
    candidate_headers = select_on_scale(table, unknown, known) if known else unknown
    scores = score_headers if score_headers and not criterion_headers else [*known, *candidate_headers]
    if problem := _describe_score_ambiguity(proposal, known, candidate_headers, may_be_wide):
        headers = [header for header in numeric if header in (*known, *candidate_headers)] or numeric
        if not headers:
            raise table.build_missing_column_error("score", ", nor one column for each criterion")
        raise MappingError(
            f"{table.name} {problem}",
            [*candidate_headers, *headers][0],
            list_interpretations(proposal, headers),
        )
    if unknown:
        _check_not_metric(proposal, scores, [*known, *unknown], is_known=bool(known))
    is_single_score = len(scores) == 1 and not criterion_headers
    names = [
        "score" if header in score_headers or is_single_score else get_criterion_name(header)
        for header in scores
    ]
    names = [
        n if h in score_headers else _MEASURES.get(normalize_header(h), n)
        for n, h in zip(names, scores, strict=True)
    ]
    unused_headers = [header for header in unknown if header not in scores]
    summary = f"{table.name}: scores were read from {format_truncated_list(scores)}"
    summary += f", but not from {format_truncated_list(unused_headers)}" if unused_headers else ""
    warnings = [
        Message(
            f"{summary}. If that is wrong, name the criteria ", Setting("criteria", preposition="with"), "."
        )
    ]
    return ScoreColumns(
        proposal,
        dict(zip(names, scores, strict=True)),
        warnings * bool(unused_headers or (candidate_headers and not is_single_score)),
    )


def _is_score_header(header: str) -> bool:
    return not SCORE_WORDS.isdisjoint(split_header_words(header)) or is_measure_header(header)


def _find_score_headers(proposal: Proposal, numeric: Sequence[str]) -> list[str]:
    """Return the headers that match the highest-priority score synonyms, omitting duplicate columns."""
    frame, unassigned = proposal.table.frame, proposal.get_unassigned_headers()
    certain, *others = ({*map(normalize_header, group.split())} for group in SCORE_COLUMNS["score"])
    # Text under "score" raises an error later. Text under "label" is skipped if another column is numeric.
    tiers = [(certain, numeric), ({"score", "rating"}, unassigned), *((group, numeric) for group in others)]
    tiers += [(group, unassigned) for group in (certain, *others) if not numeric]
    for group, headers in () if "score" in proposal.explicit else tiers:
        if found := [header for header in headers if normalize_header(header) in group]:
            return found[:1] + [header for header in found[1:] if not frame[header].equals(frame[found[0]])]
    return []


def _find_named_criteria(
    proposal: Proposal, criteria: Sequence[str], score_headers: Sequence[str]
) -> dict[str, str]:
    """Return the header of each of `criteria`. The criterion "score" maps to the first of `score_headers`."""
    table = proposal.table
    by_name = {get_criterion_name(header): header for header in proposal.get_unassigned_headers()}
    exact = {header: header for header in table.frame.columns}
    if score_headers and "score" not in score_headers:
        exact["score"] = score_headers[0]
    return {
        name.lower(): exact.get(name)
        or by_name.get(get_criterion_name(name))
        or find_header(table.name, table.frame.columns, name)
        for name in criteria
    }


def _describe_score_ambiguity(
    proposal: Proposal, known: Sequence[str], candidate_headers: Sequence[str], may_be_wide: bool
) -> str | None:
    """Return a description of why the score columns are ambiguous, or None if they are not.

    `known` are recognized score headers, and `candidate_headers` are unrecognized ones that may also hold
    scores.
    """
    table, headers = proposal.table, [*known, *candidate_headers]
    names = [get_criterion_name(header) for header in known or candidate_headers]
    if len({*names}) < len(names) or sum(name not in COMMON_CRITERIA for name in names[: len(known)]) > 1:
        return f"has the columns {format_truncated_list(map(repr, headers))}, which could each be the score."
    if not known and len(candidate_headers) < 2 and not any(map(_is_score_header, candidate_headers)):
        return f"has no 'score' column. Its columns are: {format_truncated_list(table.frame.columns)}."
    if not candidate_headers or len(headers) < 2:
        return None
    ambiguous_headers = find_ambiguous_columns(proposal, headers) if may_be_wide else []
    roles = {role: header for role, header in proposal.roles.items() if header not in ambiguous_headers}
    may_be_names = "rater" not in roles or ("system" not in roles and not (known and "item" in roles))
    is_mixed = not known and (
        len({*map(_is_score_header, candidate_headers)}) > 1
        or not have_common_scale(read_numbers(table, h)[0] for h in candidate_headers)
    )
    if is_mixed or (may_be_wide and may_be_names):
        return (
            f"has numbers under {format_truncated_list(map(repr, headers))}, and no header or option gives "
            "their role."
        )
    return None


def _check_not_metric(
    proposal: Proposal, scores: Sequence[str], candidates: Sequence[str], *, is_known: bool
) -> None:
    """Raise MappingError if a column in `scores` is constant per item, like a metric, while other
    `candidates` vary.
    """
    constant = select_constant_per_item(proposal, candidates) if len(candidates) > 1 else []
    suspects = [header for header in scores if header in constant]
    varying = [header for header in candidates if header not in constant]
    if varying and suspects and (not is_known or len(suspects) == len(scores)):
        raise MappingError(
            f"{proposal.table.name}: all raters of an item have the same value under {suspects[0]!r}, as for "
            f"an automatic metric, but differ under {format_truncated_list(map(repr, varying))}.",
            suspects[0],
            list_interpretations(proposal, candidates),
        )
