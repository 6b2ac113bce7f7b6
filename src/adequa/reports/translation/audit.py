"""Renders the self-contained HTML report of a translator audit."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from adequa.reports.formatting import format_decimal
from adequa.reports.page import render_page
from adequa.reports.size_limits import build_size_limited_table, take_within_size
from adequa.reports.translation.audit_charts import draw_audit_figures
from adequa.reports.translation.audit_summary import (
    build_equivalence_table,
    build_translators_table,
    summarize_audit,
)
from adequa.text.audit import FLAG_INSUFFICIENT_DATA, Audit
from adequa.text.languages import get_language_name

MAX_REVIEWED = 50

_REVIEWED_BYTES = 130_000


def render_audit(result: Audit, *, title: str) -> str:
    sections = build_audit_context(result, "For the full table, run adequa audit with -o translators.csv.")
    return render_page("audit.html", title=title, simulated="", signature=result.signature, audit=sections)


def build_audit_context(result: Audit, export_hint: str) -> dict[str, object]:
    """Return the arguments of the macro `render_sections` in audit_parts.html.

    `export_hint` is the instruction for exporting the full tables, which is appended to truncated ones.
    """
    translators, rows = result.translators, result.translations
    flagged = translators.filter("review").reverse()
    baseline_columns = {"other translators": "agreement", "machine output": "f3", "references": "reference"}
    return {
        "warnings": result.warnings,
        "findings": summarize_audit(result),
        "totals": {
            "Translators": f"{translators.height:,}",
            "Sentences": f"{rows['segment'].n_unique():,}",
            "To review": f"{flagged.height:,}",
            "Median quality": format_decimal(translators.select(pl.median("quality")).item(), 1),
        },
        "facts": {
            "From": get_language_name(result.source_language) or "not given",
            "Into": get_language_name(result.target_language) or "not given",
            "Compared with": ", ".join(
                label for label, column in baseline_columns.items() if rows[column].count()
            )
            or "nothing",
        },
        "reviewed": take_within_size(
            _render_translators(result, flagged.head(MAX_REVIEWED)), _REVIEWED_BYTES
        ),
        "flagged": flagged.height,
        "export_hint": export_hint,
        "charts": draw_audit_figures(result),
        "translators": build_size_limited_table(partial(build_translators_table, result), export_hint),
        "equivalence": build_size_limited_table(partial(build_equivalence_table, result), export_hint),
    }


def _render_translators(result: Audit, translators: pl.DataFrame) -> Iterator[str]:
    for index, translator in enumerate(translators.to_dicts()):
        flags = result.flags.filter(
            pl.col("flag") != FLAG_INSUFFICIENT_DATA, translator=translator["translator"]
        )
        translator |= {"raised": flags.to_dicts(), "quality": format_decimal(translator["quality"], 1)}
        yield render_page("audit_person.html", person=translator, open=not index)
