"""MQM penalties, by the weights of Freitag et al. (2021), "Experts, errors, and context"."""

import math
import re
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any

from adequa.errors import InputError

# A key is a severity, a severity with a category or the start of one, or a category alone.
WEIGHTS: Mapping[str, float] = MappingProxyType(
    {
        "critical": 25.0,
        "major": 5.0,
        "minor": 1.0,
        "trivial": 0.1,
        "neutral": 0.0,
        "no-error": 0.0,
        "minor/fluency/punctuation": 0.1,
        "minor/linguistic conventions/punctuation": 0.1,
        "non-translation": 25.0,
        # These are not translation errors and have weight 0, as in Google's scorer.
        "source error": 0.0,
        "source issue": 0.0,
        "accuracy/creative reinterpretation": 0.0,
    }
)


def get_error_weight(
    severity: str | None, category: str | None, weights: Mapping[str, float] = WEIGHTS
) -> float:
    """Return the weight of the most specific key of `weights` that matches, ignoring case.

    Raises InputError if neither `category` nor `severity` has a weight.
    """
    normalized = {_normalize_key(name): value for name, value in weights.items()}
    severity_key, category_path = _normalize_key(severity or ""), _normalize_key(category or "").split("/")
    for depth in range(len(category_path), 0, -1):
        prefix = "/".join(category_path[:depth])
        for name in (f"{severity_key}/{prefix}", prefix):
            if name in normalized:
                return normalized[name]
    if severity_key not in normalized:
        raise InputError(f"The severity {severity!r} has no MQM weight. Known: {', '.join(weights)}.")
    return normalized[severity_key]


def compute_penalty(spans: Iterable[Mapping[str, Any]], weights: Mapping[str, float] = WEIGHTS) -> float:
    """Return the sum of the weights of the error `spans` of one rating (Freitag et al. 2021)."""
    return math.fsum(get_error_weight(span.get("severity"), span.get("category"), weights) for span in spans)


def _normalize_key(name: str) -> str:
    # Google's files write "Non-translation!", and annotation tools vary in spaces, hyphens and underscores.
    return "/".join(part.strip(" !") for part in re.sub("[-_]", " ", name.lower()).split("/"))
