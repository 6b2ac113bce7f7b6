"""What a reviewer sees with a unit: its file, key and note, its inline codes and their faults."""

from dataclasses import asdict
from typing import Any

from adequa.studies.kinds.rating.spec import RatingSpec
from adequa.text.inline_codes import compare_codes, find_codes, remove_tags

_TEXT_DETAILS = ("file", "key", "note")
_NUMBER_DETAILS = ("max_length", "other_length")
DETAIL_COLUMNS = (*_TEXT_DETAILS, *_NUMBER_DETAILS)


def build_unit_content(spec: RatingSpec, item: dict[str, Any]) -> dict[str, Any]:
    """Return the `details` to store with the unit of `item`, and an omission if it is untranslated."""
    extra = item["extra"]
    details = {name: extra[name] for name in _TEXT_DETAILS if extra.get(name)}
    details |= {name: int(extra[name]) for name in _NUMBER_DETAILS if str(extra.get(name)).isdecimal()}
    if item["translation"].strip() or not spec.severities:
        return {"details": details}
    category = next((name for name in spec.categories if name.lower().endswith("omission")), None)
    severity = "major" if "major" in spec.severities else None
    can_mark_source = spec.categories and spec.against != "reference"
    offsets = (
        {"start": 0, "end": len(item["source"]), "side": "source"}
        if can_mark_source
        else {"start": None, "end": None}
    )
    return {"details": details, "spans": [offsets | {"severity": severity, "category": category}]}


def get_review_fields(content: dict[str, Any]) -> dict[str, Any]:
    """Return the `details` of the unit `content`, and the `issues` that automatic checks find in it."""
    details, translation = content.get("details", {}), content["translation"]
    issues: list[dict[str, Any]] = [{"type": "untranslated"}]
    if translation.strip():
        issues = [asdict(issue) for issue in compare_codes(content["source"], translation)]
    length = len(remove_tags(translation)) + details.get("other_length", 0)
    if length > (limit := details.get("max_length") or length):
        issues.append({"type": "length", "length": length, "limit": limit})
    visible_details = {name: value for name, value in details.items() if name != "other_length"}
    return {"details": visible_details, "issues": issues}


def locate_codes(texts: dict[str, str | None]) -> dict[str, list[tuple[int, int]]]:
    return {side: find_codes(text or "") for side, text in texts.items()}
