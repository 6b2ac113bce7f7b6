"""Reader for Marot's MQM TSV, whose columns are positional. The header line and the tenth column are
optional.
"""

import re
from dataclasses import replace

from adequa.formats.external import mqm
from adequa.formats.external.converted_table import ConvertedTable
from adequa.formats.external.input_file import InputFile
from adequa.formats.tables.reader import Table, read_table
from adequa.formats.tables.source import DecodedFile, normalize_newlines

_HEADER = "system\tdoc\tdocSegId\tglobalSegId\trater\tsource\ttarget\tcategory\tseverity\tmetadata"
_NINE_COLUMN_HEADER = re.compile(
    r"(?i)system\tdoc\t\w+\t\w+\trater\tsource\ttarget\tcategory\tseverity(?=\n|\Z)"
)
_WIDE_LINE = re.compile(r"(?m)^(?:[^\t\n]+\t+){3}[^\t\n].*")  # more cells than a title has
# Its third or fourth cell is a segment's number, which no header has.
_FIRST_DATA_ROW = re.compile(r'(?:[^\t]*\t){2,3}"?\d[^\t]*(?:\t[^\t]*){2}')
_NINE_CELLS = re.compile(r"(?m)^(?:[^\t\n]*\t){8}[^\t\r\n]*(?=\r?$)")


def read_ratings(file: InputFile) -> ConvertedTable | None:
    return mqm.convert_ratings(_read_table(file))


def read_items(file: InputFile) -> ConvertedTable | None:
    return mqm.convert_items(_read_table(file))


def _read_table(file: InputFile) -> Table:
    """Return `file` as a Table, adding the ten-column header if it is missing or has only nine columns."""
    first = _WIDE_LINE.search(file.head)
    if first is None:
        return file.table
    lacks_header = _FIRST_DATA_ROW.match(first[0]) is not None
    if not lacks_header and not _NINE_COLUMN_HEADER.match(first[0]):
        return file.table
    text = normalize_newlines(file.decoded.text)[first.start() :]
    if not lacks_header:
        text = _NINE_COLUMN_HEADER.sub(r"\g<0>\tmetadata", text, count=1)
    elif text.startswith('"'):  # a quoted header tells the reader that cells are quoted
        text = re.sub(r"\w+", r'"\g<0>"', _HEADER) + f"\n{text}"
    else:
        text = f"{_HEADER}\n{text}"
    # Equal widths let the reader see that quotation marks are text.
    table = read_table(
        DecodedFile(file.decoded.name, _NINE_CELLS.sub("\\g<0>\t", text).encode()), file.expected
    )
    return replace(table, lines=table.lines + file.head.count("\n", 0, first.start()) - int(lacks_header))
