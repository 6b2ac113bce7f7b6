"""Conversion of Pearmut's and Appraise's error spans, whose offsets are UTF-16 code units with an inclusive
end.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from pydantic import AliasChoices, BaseModel, Field

from adequa.stats.mqm import WEIGHTS

Span = dict[str, Any]


class ExternalSpan(BaseModel):
    start_i: int | Literal["missing"] | None = None
    end_i: int | Literal["missing"] | None = None
    severity: str | None = None
    category: str | list[str] | None = Field(None, validation_alias=AliasChoices("category", "error_type"))

    @property
    def is_reversed(self) -> bool:
        first, last = self.start_i, self.end_i
        return isinstance(first, int) and isinstance(last, int) and not 0 <= first <= last


def convert_external_spans(
    external_spans: Iterable[ExternalSpan], text: str | None, report: Callable[[str], None]
) -> list[Span]:
    """Convert spans to code point offsets with an exclusive end. Without `text`, assume no surrogates."""
    spans = []
    for external_span in external_spans:
        severity = (external_span.severity or "").strip().lower()
        if severity in ("", "undecided"):
            report("an error without a severity is read as neutral")
            severity = "neutral"
        category = (
            "/".join(external_span.category)
            if isinstance(external_span.category, list)
            else external_span.category or ""
        )
        start, end = _convert_offsets(external_span, text, report)
        spans.append(
            {"start": start, "end": end, "severity": severity, "category": category.strip("/") or None}
        )
    return spans


def _convert_offsets(
    external_span: ExternalSpan, text: str | None, report: Callable[[str], None]
) -> tuple[int | None, int | None]:
    first, last = external_span.start_i, external_span.end_i
    if not isinstance(first, int) or not isinstance(last, int):
        return None, None
    if external_span.is_reversed:
        report("a span that ends before it starts is read as an error without offsets")
        return None, None
    if text is None:
        return first, last + 1
    units = _encode_utf16(text)
    if 2 * first >= len(units):  # where Pearmut puts an omission
        return None, None
    # An offset inside a surrogate pair still means the whole character.
    return len(units[: 2 * first].decode("utf-16-le", "ignore")), len(
        units[: 2 * last + 2].decode("utf-16-le", "surrogatepass")
    )


def build_appraise_spans(spans: Iterable[Mapping[str, Any]], text: str | None) -> list[dict[str, Any]]:
    """Convert `spans` to Appraise's format, in which a source-side span has the offsets "missing"."""

    def count_utf16_units(offset: int) -> int:
        return len(_encode_utf16(text[:offset])) // 2 if text else offset

    external_spans = []
    for span in spans:
        has_offsets = span.get("side") != "source" and (span.get("end") or 0) > (span.get("start") or 0)
        external_spans.append(
            {
                "start_i": count_utf16_units(span["start"]) if has_offsets else "missing",
                "end_i": count_utf16_units(span["end"]) - 1 if has_offsets else "missing",
                "severity": span.get("severity"),
                "error_type": span["category"].split("/") if span.get("category") else None,
            }
        )
    return external_spans


def _encode_utf16(text: str) -> bytes:
    return text.encode("utf-16-le", "surrogatepass")


def has_known_severities(spans: Iterable[Span]) -> bool:
    return all(span["severity"] in WEIGHTS for span in spans)


def serialize_spans(spans: Iterable[Mapping[str, Any]]) -> str:
    return json.dumps(list(spans), ensure_ascii=False, separators=(",", ":"))
