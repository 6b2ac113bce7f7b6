"""Reader for the output of Unbabel's `comet-score`: its standard output, and its `--to_json` file.

Both name each system by the path of its translation file, and list its segments in file order. The printed
segment index starts at 0.
"""

import re

import polars as pl
from pydantic import BaseModel

from adequa.errors import InputError
from adequa.formats.external.converted_table import build_partial_table
from adequa.formats.external.json_validation import validate_model
from adequa.formats.tables.json_files import is_json, parse_json_values
from adequa.formats.tables.reader import Table
from adequa.formats.tables.source import DecodedFile, split_lines

_SEGMENT_LINE = r"^\s*(?P<system>\S.*?)\s+Segment (?P<index>[0-9]{1,9})\s+score: (?P<score>\S+)"
_SYSTEM_LINE = r"(?m)^[^\t\r\n]+\tscore: \S+\s*$"
_JSON_PATTERNS = (r'"\s*:\s*\[\s*\{', r'"mt"\s*:', r'"COMET"\s*:')


class _Prediction(BaseModel):
    src: str | None = None
    mt: str
    COMET: str | None


class _Predictions(BaseModel):
    files: dict[str, list[_Prediction]]


def read_comet_scores(file: DecodedFile) -> Table | None:
    """Return `system`, `segment` (counted from 1) and `score`, or None if `file` has another format.

    The JSON format adds `source` and `translation`.
    """
    if is_json(file):
        is_comet = all(re.search(pattern, file.head) for pattern in _JSON_PATTERNS)
        return _read_predictions(file) if is_comet else None
    if re.search(r"\sSegment [0-9]+\s+score: ", file.head):
        return _read_printed_scores(file)
    if re.search(_SYSTEM_LINE, file.head):
        raise InputError(
            f"{file.name} has one score for each system, but a score for each segment is required. "
            "Run comet-score without --only_system."
        )
    return None


def _read_predictions(file: DecodedFile) -> Table:
    rows = []
    for value in parse_json_values(file)[1]:
        files = validate_model(_Predictions, {"files": value}, file.name, "comet-score").files
        rows += [
            {
                "line": number,
                "system": path,
                "segment": number,
                "source": each.src,
                "translation": each.mt,
                "score": each.COMET,
            }
            for path, predictions in files.items()
            for number, each in enumerate(predictions, 1)
        ]
    return build_partial_table(file.name, "segment", rows).table


def _read_printed_scores(file: DecodedFile) -> Table:
    """Parse the segment scores, skipping log messages and system means."""
    lines = pl.Series("text", split_lines(file.text))
    fields = lines.str.extract_groups(_SEGMENT_LINE).struct.unnest().with_row_index("line", 1).drop_nulls()
    cells = fields.select("system", "score", segment=(pl.col("index").cast(pl.Int64) + 1).cast(pl.String))
    if cells.is_empty():
        raise InputError(f"{file.name} has no line of the form 'FILE  Segment 0  score: 0.8123'.")
    return Table(file.name, cells, fields["line"])
