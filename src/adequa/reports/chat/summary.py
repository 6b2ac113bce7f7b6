"""Summarizes a chat study's analysis in plain language."""

from collections.abc import Iterator

import polars as pl

from adequa.reports.formatting import format_count, format_decimal, format_heading, format_p_value, join_names
from adequa.stats.chat import VIEWS, ChatAnalysis, Record, is_significant

# Why the analysis omits a message and its views, for each `uncounted_reason`.
_UNCOUNTED_REASONS = {
    "excluded": "in excluded teams",
    "feedback": "of messages sent after a trial's end",
    "practice": "in practice trials",
    "unfinished": "in unfinished trials",
}


def summarize_chat(analysis: ChatAnalysis) -> list[str]:
    """Return summary sentences: which engines the participants preferred, then the statistics."""
    if not analysis.totals["trials"]:
        return [
            "No team has finished a trial yet.",
            "Send players the link. Results appear here once a team is past its practice.",
            *_describe_uncounted_views(analysis),
        ]
    tests = [test for test in analysis.view_tests if test["df"]]
    significant_tests = [test for test in tests if is_significant(test)]
    if not tests:
        sentences = [
            "User choice ranks no engine yet.",
            "That takes two teams who could open alternatives, with two engines.",
        ]
    elif not significant_tests:
        teams = format_count(max(test["df"] for test in tests) + 1, "team")
        sentences = [f"User choice shows no clear difference between the engines, over {teams}."]
    else:
        pairs = [test["engines"][:: -1 if test["difference"] > 0 else 1] for test in significant_tests]
        subject = "The simulated teams'" if analysis.simulated else "People's"
        sentences = [
            f"{subject} choices favour "
            f"{join_names([f'{better} over {worse}' for better, worse in pairs], 15)}."
        ]
    views = [row for row in analysis.engines if row["measure"] == VIEWS]
    if tests:
        rates = join_names([f"{format_decimal(row['mean'])} with {row['engine']}" for row in views], 6)
        evidence = (
            f" ({_format_t_statistic(tests[0])}, p {_format_p_relation(tests[0]['p'])})"
            if len(analysis.view_tests) == 1 and tests[0]["t"] is not None
            else ""
        )
        sentences.append(
            f"Views of the alternatives in a trial, by the engine shown first: {rates}{evidence}."
        )
    return [
        *sentences,
        *_describe_uncounted_views(analysis),
        *_describe_mean_ratings(analysis),
        *_describe_choice_agreement(analysis),
    ]


def _describe_uncounted_views(analysis: ChatAnalysis) -> Iterator[str]:
    if total := sum(analysis.uncounted_views.values()):
        parts = [f"{count:,} {_UNCOUNTED_REASONS[key]}" for key, count in analysis.uncounted_views.items()]
        yield (
            f"The results leave out {format_count(total, 'view')} that the transcripts show: "
            f"{join_names(parts, 4)}."
        )


def format_totals(analysis: ChatAnalysis) -> dict[str, str]:
    return {
        {"replaces": "Replacements"}.get(name, name.capitalize()): f"{count:,}"
        for name, count in analysis.totals.items()
    }


def _describe_mean_ratings(analysis: ChatAnalysis) -> Iterator[str]:
    """Yield a sentence per criterion with each engine's mean rating, pooled over both directions."""
    if not analysis.ratings:
        return
    pooled = (
        pl.DataFrame(analysis.ratings)
        .group_by("criterion", "engine", maintain_order=True)
        .agg(pl.col("mean").dot("n") / pl.sum("n"))
    )
    for (criterion,), rows in pooled.group_by("criterion", maintain_order=True):
        scores = join_names([f"{format_decimal(mean)} for {engine}" for _, engine, mean in rows.rows()], 6)
        yield f"{format_heading(criterion)} from 1 to 5: {scores}."


def _describe_choice_agreement(analysis: ChatAnalysis) -> list[str]:
    grouped: dict[tuple[str, ...], list[str]] = {}
    for row in analysis.choice_versus_ratings:
        grouped.setdefault((*row["engines"], row["verdict"], row["by_choice"], row["by_ratings"]), []).append(
            row["criterion"]
        )
    sentences = []
    for (first, second, verdict, by_choice, by_ratings), criteria in grouped.items():
        ratings = f"{join_names(criteria).capitalize()} ratings"
        other = second if by_choice == first else first
        if verdict == "agree":
            sentences.append(f"{ratings} agree with user choice: both favour {by_choice} over {other}.")
        elif verdict == "disagree":
            sentences.append(
                f"{ratings} disagree with user choice: they favour {by_ratings}, and users {by_choice}."
            )
        elif by_ratings:
            worse = second if by_ratings == first else first
            sentences.append(f"{ratings} favour {by_ratings} over {worse}, where user choice is undecided.")
        elif by_choice:
            sentences.append(f"{ratings} are undecided, where user choice favours {by_choice} over {other}.")
        else:
            sentences.append(f"{ratings}, like user choice, are undecided between {first} and {second}.")
    return sentences


def _format_t_statistic(test: Record) -> str:
    return f"t({test['df']}) = {format_decimal(test['t'])}"


def _format_p_relation(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"= {format_p_value(p)}"
