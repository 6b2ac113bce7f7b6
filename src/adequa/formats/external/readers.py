"""The ordered registry of the readers of other tools' formats."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Literal

from adequa.formats.external.converted_table import ConvertedTable
from adequa.formats.external.input_file import InputFile
from adequa.formats.tables.source import get_encoding_override, use_encoding

ReadFunctionName = Literal["read_ratings", "read_items"]
_RATINGS: frozenset[ReadFunctionName] = frozenset(["read_ratings"])
_ITEMS: frozenset[ReadFunctionName] = frozenset(["read_items"])
_BOTH = _RATINGS | _ITEMS

_APPRAISE_TYPE = re.compile(r"(?i)\b(TGT|REF|BAD|CHK)\b")
_MQM_LINE = re.compile(
    r'(?im)^([^\t\n]*\t){8}"?(severity|no.?error|major|minor|trivial|neutral|critical|hotw)'
)
_PO_ENTRY = re.compile(r'(?m)^msgid\s+".*\r?\n(?:\s*(?:"|msgid_plural\s).*\r?\n)*\s*msgstr[\s\[]')
_MTURK_HEADERS = ("HITId", "AssignmentId", "WorkerId")


@dataclass(frozen=True)
class Reader:
    """A format's reader. `module`, in this package, is imported only if the quick test `matches` passes.

    The module defines the functions in `function_names`, from an InputFile to a ConvertedTable. They return
    None if parsing reveals another format.
    """

    module: str
    function_names: frozenset[ReadFunctionName]
    matches: Callable[[InputFile], object]

    def load_function(self, name: ReadFunctionName) -> Callable[[InputFile], ConvertedTable | None]:
        function: Callable[[InputFile], ConvertedTable | None] = resolve_name(
            f"{__package__}.{self.module}:{name}"
        )
        return function


# Tried in this order. A file that one of these matches may not be readable as a table at all.
TEXT_READERS = (
    Reader("wmt_xml", _ITEMS, lambda file: file.is_xml and "<dataset" in file.head),
    Reader("bitext", _ITEMS, lambda file: file.is_xml),
    Reader("gettext_po", _ITEMS, lambda file: "msgid" in file.head and _PO_ENTRY.search(file.head)),
    Reader("pearmut_annotations", _RATINGS, lambda file: file.has_json_keys("user_id", "annotation")),
    Reader("pearmut_campaigns", _ITEMS, lambda file: file.has_json_keys("data", "tgt")),
    Reader("appraise_batches", _ITEMS, lambda file: file.has_json_keys("itemType", "task", "items")),
    Reader("wmt_jsonl", _BOTH, lambda file: file.has_json_keys("tgt_text", "src_text", "doc_id")),
    Reader("label_studio_json", _BOTH, lambda file: file.has_json_keys("data", "annotations")),
    Reader(
        "mturk_ratings",
        _RATINGS,
        lambda file: (
            not file.is_json and all(name in file.head.partition("\n")[0] for name in _MTURK_HEADERS)
        ),
    ),
    Reader("marot_tsv", _BOTH, lambda file: "\t" in file.head and _MQM_LINE.search(file.head)),
    Reader(
        "appraise_scores",
        _RATINGS,
        lambda file: not file.is_json and _APPRAISE_TYPE.search(file.head[:20_000]),
    ),
)
# Tried next, on a table in any container.
TABLE_READERS = (
    Reader("mturk_ratings", _RATINGS, lambda file: file.has_headers(*_MTURK_HEADERS)),
    Reader("mqm", _BOTH, lambda file: file.has_headers("category", "severity")),
    Reader(
        "wmt", _RATINGS, lambda file: file.has_headers("system1Id") or file.has_headers("HITId", "sys_id")
    ),
    Reader("label_studio", _BOTH, lambda file: file.has_headers("annotation_id", "annotator", "lead_time")),
)
# Headers by which TABLE_READERS' tables are told from title rows.
TABLE_HEADERS = (
    *("category", "severity", "annotation_id", "lead_time", "HITId", "Input.item", "srcIndex"),
    *("system1Id", "system1rank", "system2Id", "system2rank"),
)


def try_readers(
    readers: Iterable[Reader], function_name: ReadFunctionName, file: InputFile
) -> ConvertedTable | None:
    """Return the result of the first of `readers` that matches `file`, has that function and accepts it."""
    for reader in readers:
        if function_name in reader.function_names and reader.matches(file):
            with use_encoding(get_encoding_override(file.content)):
                if (converted := reader.load_function(function_name)(file)) is not None:
                    return converted
    return None
