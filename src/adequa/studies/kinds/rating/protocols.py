"""Rating protocols: named presets of criteria and default study settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from adequa.stats import mqm
from adequa.studies.kinds.rating.criteria import (
    ADEQUACY,
    DIRECT,
    EDIT_RATE,
    FLUENCY,
    MQM,
    QUALITY,
    RANK,
    Criterion,
)


@dataclass(frozen=True)
class Protocol:
    title: str
    criteria: tuple[Criterion, ...]
    settings: Mapping[str, object] = field(default_factory=dict)
    # The error weights that a study's `weights` override.
    weights: Mapping[str, float] = field(default_factory=lambda: mqm.WEIGHTS)


# After Freitag et al. (2021), "Experts, errors, and context".
_TYPOLOGY = {
    "Accuracy": ("Mistranslation", "Omission", "Addition", "Untranslated text"),
    "Fluency": ("Grammar", "Spelling", "Punctuation", "Register", "Inconsistency", "Character encoding"),
    "Terminology": ("Inappropriate for context", "Inconsistent use"),
    "Style": ("Awkward",),
    "Locale convention": tuple(
        f"{what} format" for what in ("Address", "Currency", "Date", "Name", "Telephone", "Time")
    ),
}
CATEGORIES = (
    *(f"{group}/{name}" for group, names in _TYPOLOGY.items() for name in names),
    "Non-translation",
    "Source error",
    "Other",
)

# The MQM Core typology of the MQM Council (themqm.org, CC BY 4.0).
_CORE_TYPOLOGY = {
    "Terminology": (
        "Inconsistent with terminology resource",
        "Inconsistent use of terminology",
        "Wrong term",
    ),
    "Accuracy": (
        *("Mistranslation", "Overtranslation", "Undertranslation", "Addition", "Omission"),
        *("Do not translate", "Untranslated"),
    ),
    "Linguistic conventions": (
        *("Grammar", "Punctuation", "Spelling", "Unintelligible", "Character encoding"),
        "Textual conventions",
    ),
    "Style": (
        *("Organization style", "Third-party style", "Inconsistent with external reference"),
        *("Language register", "Awkward style", "Unidiomatic style", "Inconsistent style"),
    ),
    "Locale conventions": (
        *(f"{what} format" for what in ("Number", "Currency", "Measurement", "Time", "Date", "Address")),
        *("Telephone format", "Shortcut key"),
    ),
    "Audience appropriateness": ("Culture-specific reference", "Offensive"),
    "Design and markup": (
        "Layout",
        "Markup tag",
        "Truncation/text expansion",
        "Missing text",
        "Link/cross-reference",
    ),
}
_CORE_WEIGHTS = {"neutral": 0.0, "minor": 1.0, "major": 5.0, "critical": 25.0}

LOCALISATION_PROTOCOL = "lqa"
DEFAULT_PROTOCOL = "adequacy-fluency"
PROTOCOLS = {
    DEFAULT_PROTOCOL: Protocol("Adequacy and fluency", (ADEQUACY, FLUENCY)),
    "adequacy": Protocol("Adequacy", (ADEQUACY,)),
    "fluency": Protocol("Fluency", (FLUENCY,)),
    "da": Protocol("Direct assessment (DA), 0 to 100", (DIRECT,)),
    "sqm": Protocol("Scalar quality (SQM), 0 to 100 with described levels", (QUALITY,)),
    "esa": Protocol("Error spans and a score (ESA)", (QUALITY,), {"severities": ("minor", "major")}),
    "cesa": Protocol(
        "ESA on whole documents, up to three systems side by side (cESA)",
        (QUALITY,),
        {"severities": ("minor", "major"), "side_by_side": 3, "in_order": True},
    ),
    "mqm": Protocol(
        "Errors by category and severity (MQM)",
        (MQM,),
        {"severities": ("neutral", "minor", "major"), "categories": CATEGORIES, "ratings_per_item": 2},
    ),
    LOCALISATION_PROTOCOL: Protocol(
        "Localisation review with a scorecard (LQA)",
        (MQM,),
        {
            "severities": tuple(_CORE_WEIGHTS),
            "categories": tuple(
                f"{group}/{name}" for group, names in _CORE_TYPOLOGY.items() for name in names
            ),
            "ratings_per_item": 1,
            "pass_threshold": 99,
            "localisation": True,
            "corrections": True,
            "comments": True,
            "context": 1,
            "screening": False,
            "survey": (),
        },
        _CORE_WEIGHTS,
    ),
    "pairwise": Protocol("The better of two", (RANK,), {"side_by_side": 2, "ratings_per_item": 3}),
    "ranking": Protocol("A ranking of several", (RANK,), {"side_by_side": 5, "ratings_per_item": 3}),
    "post-edit": Protocol("Post-editing", (EDIT_RATE,), {"ratings_per_item": 1}),
}


def resolve_setting(settings: Mapping[str, object], key: str) -> object:
    """Return `key` of the unvalidated `settings`, or else the default of their protocol, or else None."""
    protocol = PROTOCOLS.get(str(settings.get("protocol", DEFAULT_PROTOCOL)).strip().lower())
    return settings.get(key, protocol.settings.get(key) if protocol else None)
