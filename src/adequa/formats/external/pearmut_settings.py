"""Conversion of a Pearmut campaign's settings to study-file keys."""

import html
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from adequa.errors import InputError
from adequa.formats.external.json_validation import validate_model
from adequa.formats.external.pearmut_segments import Segment
from adequa.formats.external.spans import ExternalSpan, convert_external_spans
from adequa.formats.tables.columns import format_truncated_list
from adequa.stats.mqm import WEIGHTS

Settings = dict[str, Any]

_PROTOCOLS = {"DA": "da", "ESA": "esa", "cESA": "esa", "MQM": "mqm"}
_MAX_SIDE_BY_SIDE = 10
_MAX_LESSONS = 50
# Values that need no warning: they match adequa's behaviour, or are defaults that Pearmut adds.
_IMPLICIT_SETTINGS = {"shuffle": True, "show_model_names": False, "special_tokens": ["[missing]"]}


class _Slider(BaseModel):
    name: str
    min: float = 0
    max: float = 100
    step: float = 1


class CampaignInfo(BaseModel):
    model_config = ConfigDict(extra="allow")

    protocol: str = "cESA"
    assignment: str | None = None
    users: Any = None
    sliders: list[_Slider] | None = None
    instructions: str | None = None
    textfield: str | None = None
    word_level: bool | None = None
    dynamic_models: int = 1
    mqm_categories: dict[str, list[str]] | Literal["input"] | None = None
    mqm_severities: list[str] | None = None


class _ExpectedSpan(BaseModel):
    start_i: int | tuple[int, int] | None = None
    end_i: int | tuple[int, int] | None = None
    severity: str | None = None


class _Rule(BaseModel):
    warning: str | None = None
    score: tuple[float, float] | None = None
    error_spans: list[_ExpectedSpan] | None = None
    score_greaterthan: str | None = None


def strip_html(markup: str) -> str:
    text = re.sub(r"(?is)<(script|style)\b.*?</\1>", "", markup)
    text = re.sub(r"(?i)<br\s*/?>|</(p|li|div|h\d|tr)>", "\n", text)
    text = html.unescape(re.sub(r"</?[a-zA-Z][^<>]*>", "", text))
    return "\n".join(" ".join(line.split()) for line in text.split("\n") if line.strip())


def convert_study_settings(
    name: str,
    info: CampaignInfo,
    rated_segments: Sequence[Segment],
    lessons: Sequence[Segment],
    forms: Sequence[Any],
    has_checks: bool,
) -> tuple[Settings, list[str]]:
    """Return the study settings, and warnings about options that have no counterpart."""
    warnings: list[str] = []
    settings = _convert_protocol(name, info, warnings)
    max_system_count = (
        info.dynamic_models if info.assignment == "dynamic" else max(len(each.tgt) for each in rated_segments)
    )
    if max_system_count > 1 and settings["protocol"] != "post-edit":
        settings["side_by_side"] = min(max_system_count, _MAX_SIDE_BY_SIDE)
    if all(each.ref for each in rated_segments):
        settings["against"] = "both" if all(each.src for each in rated_segments) else "reference"
    elif any(each.ref for each in rated_segments):
        warnings.append("references are not shown, since some segments have none.")
    if instructions := strip_html(info.instructions or ""):
        settings["instructions"] = instructions
    if has_checks:
        settings["checks"] = True
        warnings.append("its attention checks are replaced by adequa's repeats and degraded translations.")
    if tutorial := _convert_tutorial(name, lessons, settings, warnings):
        settings["tutorial"] = tutorial
    if survey := _convert_survey(forms, warnings):
        settings["survey"] = survey
    extra = (info.model_extra or {}).items()
    if unused := [key for key, value in extra if value not in (None, [], _IMPLICIT_SETTINGS.get(key))]:
        warnings.append(f"these settings have no counterpart: {format_truncated_list(unused, 30)}.")
    return settings, warnings


def _convert_protocol(name: str, info: CampaignInfo, warnings: list[str]) -> Settings:
    protocol = {key.lower(): protocol_name for key, protocol_name in _PROTOCOLS.items()}.get(
        info.protocol.strip().lower()
    )
    if protocol is None:
        raise InputError(f"{name}: Pearmut has no protocol {info.protocol!r}, only {', '.join(_PROTOCOLS)}.")
    settings = _convert_span_settings(info, protocol, warnings) if protocol != "da" else {}
    if info.textfield == "prefilled" and protocol == "da":
        protocol = "post-edit"
    elif info.textfield:
        settings["comments"] = True
        if info.textfield == "prefilled":
            warnings.append("the text box is for comments, and starts empty.")
    if info.sliders == [] and protocol == "esa":  # spans alone, which are scored by their weights
        protocol, settings = "mqm", {"categories": []} | settings
    sliders = info.sliders
    if sliders is None and protocol in ("mqm", "post-edit"):
        sliders = [_Slider(name="score")]
    if sliders:
        settings["criteria"] = [_convert_slider(slider) for slider in sliders]
    if protocol == "mqm" and (
        unknown := [each for each in settings.get("severities", ()) if each not in WEIGHTS]
    ):
        settings["weights"] = dict.fromkeys(unknown, 1)
        warnings.append(
            f"an error that is {' or '.join(unknown)} weighs 1, unless a study file gives `weights`."
        )
    return settings | {"protocol": protocol}


def _convert_slider(slider: _Slider) -> Settings:
    title = strip_html(slider.name)
    return {
        "name": " ".join(re.findall(r"\w[\w-]*", title.lower()))[:64].strip() or "score",
        "title": "Score" if title == "score" else title,
        "question": "How good is the translation?" if title == "score" else title,
        "low": slider.min,
        "high": slider.max,
        "step": slider.step,
    }


def _convert_span_settings(info: CampaignInfo, protocol: str, warnings: list[str]) -> Settings:
    settings: Settings = {}
    if info.word_level is not None:
        settings["snap"] = "word" if info.word_level else "character"
    if info.mqm_severities:
        settings["severities"] = [severity.strip().lower() for severity in info.mqm_severities if severity]
    elif info.mqm_severities == []:
        warnings.append("raters give each error a severity.")
    if protocol == "mqm" and isinstance(info.mqm_categories, dict):
        settings["categories"] = [
            f"{group}/{name}" if name else group
            for group, names in info.mqm_categories.items()
            for name in [each for each in names if each] or [""]
            if group
        ]
    elif protocol == "mqm":
        warnings.append(
            "errors are filed under adequa's MQM categories, unless a study file gives `categories`."
        )
    return settings


def _convert_tutorial(
    name: str, segments: Sequence[Segment], settings: Settings, warnings: list[str]
) -> list[Settings]:
    """Merge the tutorials that precede each user's task into one list of lessons."""
    lessons: list[Settings] = []
    width, omissions = settings.get("side_by_side", 1), set[str]()
    visible_sides = {"both": ("source", "reference"), "reference": ("reference",)}.get(
        settings.get("against", "")
    )
    for segment in segments:
        rules = {system: list(_parse_rules(name, segment, system)) for system in segment.tgt}
        for start in range(0, len(rules), width):
            systems = list(rules)[start : start + width]
            rule_messages = (rule.warning for system in systems for rule in rules[system] if rule.warning)
            ranks = _derive_expected_ranks(systems, rules, settings, omissions)
            lesson = {
                "source": segment.src or "",
                "reference": segment.ref,
                "hint": strip_html(segment.instructions or ""),
                "feedback": "\n".join(map(strip_html, dict.fromkeys(rule_messages))),
                "translations": [
                    _build_example(segment.tgt[each], rules[each], settings, omissions)
                    | {"rank": ranks.get(each)}
                    for each in systems
                ],
            }
            if not all(lesson[side] for side in visible_sides or ("source",)) or re.match(
                r"<\w+\s", segment.src or ""
            ):
                omissions.add("lessons without the texts that the study shows")
            elif lesson not in lessons:
                lessons.append(lesson)
    if len(lessons) > _MAX_LESSONS:
        omissions.add(f"lessons after the {_MAX_LESSONS}th")
    if omissions:
        warnings.append(f"the tutorial leaves out {', and '.join(sorted(omissions))}.")
    return lessons[:_MAX_LESSONS]


def _parse_rules(name: str, segment: Segment, system: str) -> Iterator[_Rule]:
    raw_rules = (segment.validation or {}).get(system) or []
    for rule in raw_rules if isinstance(raw_rules, list) else [raw_rules]:
        yield validate_model(_Rule, rule, f"{name}, the validation of {system}", "Pearmut")


def _derive_expected_ranks(
    systems: Sequence[str], rules: Mapping[str, Sequence[_Rule]], settings: Settings, omissions: set[str]
) -> dict[str, int]:
    """Return ranks from the first rule that compares two scores, since a lesson can expect only one order."""
    pairs = dict.fromkeys(
        (system, rule.score_greaterthan)
        for system in systems
        for rule in rules[system]
        if rule.score_greaterthan
    )
    usable = [(better, worse) for better, worse in pairs if worse in systems and worse != better]
    kept = usable[:1] if _has_score_criterion(settings) else []
    if len(kept) < len(pairs):
        omissions.add("some rules that compare two scores")
    return {system: rank for pair in kept for rank, system in enumerate(pair, 1)}


def _has_score_criterion(settings: Settings) -> bool:
    """Return whether raters give a `score`. MQM with `sliders: []` asks only for errors."""
    default = [] if settings["protocol"] == "mqm" else [{"name": "score"}]
    return any(each["name"] == "score" for each in settings.get("criteria", default))


def _build_example(text: str, rules: Sequence[_Rule], settings: Settings, omissions: set[str]) -> Settings:
    example: Settings = {"translation": text}
    severities = (
        settings.get("severities", ("minor", "major")) if settings["protocol"] in ("esa", "mqm") else ()
    )
    for rule in rules:
        if rule.score and _has_score_criterion(settings):
            example["scores"] = {"score": [min(max(end, 0), 100) for end in rule.score]}
        elif rule.score:
            omissions.add("expected scores that no slider asks for")
        for span in rule.error_spans or ():
            span_text, severity = _get_span_text(text, span), span.severity and span.severity.lower()
            if not severities or span_text == "" or (span_text and text.count(span_text) > 1):
                omissions.add("expected errors that cannot be placed")
            else:
                error = {"text": span_text, "severity": severity if severity in severities else None}
                example["errors"] = [*example.get("errors", ()), error]
    return example


def _get_span_text(text: str, span: _ExpectedSpan) -> str | None:
    """Return the widest text that `span` may cover: None for an omission, "" if it has no offsets."""
    if span.start_i is None or span.end_i is None:
        return ""
    first = min(span.start_i) if isinstance(span.start_i, tuple) else span.start_i
    last = max(span.end_i) if isinstance(span.end_i, tuple) else span.end_i
    (converted_span,) = convert_external_spans(
        [ExternalSpan(start_i=first, end_i=last)], text, lambda _: None
    )
    return None if converted_span["start"] is None else text[converted_span["start"] : converted_span["end"]]


def _convert_survey(forms: Sequence[Any], warnings: list[str]) -> list[Settings]:
    labels: dict[str, None] = {}
    for question in forms:
        if isinstance(question, dict) and question.get("form") in ("string", "number", "choices"):
            choices = question.get("choices")
            choices_suffix = f" ({format_truncated_list(choices, 30)})" if isinstance(choices, list) else ""
            labels[strip_html(str(question.get("text", ""))) + choices_suffix] = None
    if forms:
        warnings.append("the questions of its forms are asked at the end, as free text; scripts are not run.")
    return [{"name": f"question {n}", "label": label} for n, label in enumerate(filter(None, labels), 1)]
