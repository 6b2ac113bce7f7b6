"""Reads the sheet properties that fastexcel does not expose: hidden rows and columns, and cell formats."""

import io
import posixpath
import re
import zipfile
from dataclasses import dataclass, field
from datetime import datetime
from string import ascii_letters
from typing import Any

import polars as pl
import xlrd
from lxml import etree

from adequa.formats.tables.number_formats import BUILTIN_FORMATS

# Indices start at 0. A cell has either its displayed `text`, or a `number` and a format `code`.
# If it has neither, its displayed text is unknown or is an error value.
CELL_SCHEMA = pl.Schema(
    {"row": pl.Int64, "column": pl.Int64, "number": pl.Float64, "code": pl.String, "text": pl.String}
)
_EPOCHS = (datetime(1899, 12, 30), datetime(1904, 1, 1))
# A row's tag, or a cell's tag with its formula and value. The fields restrict their attributes.
_XLSX_TAG = (
    r"<(?:\w+:)?(?:row\b{row}[^>]*>|c\b{cell}[^>]*>"
    r"(?:\s*<(?:\w+:)?f\b[^>]*>(?:[^<]*</[^>]*>)?)?(?:\s*<(?:\w+:)?v>[^<]*)?)"
)
# A row's or cell's tag that does not start with its address.
_UNADDRESSED_TAG = r"<(?:\w+:)?(?:row|c)(?:[^\w ]| [^r]| r[^=])"
_TRUE = ("1", "true")
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:%s:1.0}"
_ODS_TABLE, _ODS_OFFICE = _ODS % "table", _ODS % "office"


@dataclass(frozen=True)
class SheetLayout:
    """The hidden rows and columns of a sheet, and the formats of its cells.

    `cells` has CELL_SCHEMA, and lists only the cells whose displayed text may differ from their stored value.
    """

    hidden_rows: list[range] = field(default_factory=list)
    hidden_columns: list[range] = field(default_factory=list)
    cells: pl.DataFrame = field(default_factory=CELL_SCHEMA.to_frame)
    epoch: datetime = _EPOCHS[0]


def read_layout(content: bytes, title: str) -> SheetLayout:
    """Read the sheet named `title` of an XLSX, XLS or ODS workbook that fastexcel has already accepted."""
    if not content.startswith(b"PK"):
        return _read_xls_layout(content, title)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "content.xml" in archive.namelist():
            return _read_ods_layout(archive, title)
        return _read_xlsx_layout(archive, title)


def get_column_index(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))) - 1


def get_column_letters(index: int) -> str:
    return (get_column_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def _read_part(archive: zipfile.ZipFile, path: str) -> bytes:
    names = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
    return archive.read(names[path.lower()]) if path.lower() in names else b"<missing/>"


def _parse_part(archive: zipfile.ZipFile, path: str) -> Any:
    return etree.fromstring(_read_part(archive, path), etree.XMLParser(resolve_entities=False, recover=True))


def _read_xlsx_layout(archive: zipfile.ZipFile, title: str) -> SheetLayout:
    book, styles = _parse_part(archive, "xl/workbook.xml"), _parse_part(archive, "xl/styles.xml")
    sheets = [sheet for sheet in book.iter("{*}sheet") if sheet.get("name") == title]
    ids = [value for sheet in sheets for name, value in sheet.items() if name.endswith("}id")]
    relations = _parse_part(archive, "xl/_rels/workbook.xml.rels")
    target = next((each.get("Target") for each in relations if each.get("Id") in ids), "")
    xml = _read_part(archive, posixpath.normpath(posixpath.join("/xl", target))[1:]).decode(errors="replace")
    formats = {str(number): code for number, code in BUILTIN_FORMATS.items()}
    formats |= {each.get("numFmtId"): each.get("formatCode") for each in styles.iterfind("{*}numFmts/*")}
    codes = {
        str(index): code
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if (code := formats.get(style.get("numFmtId", "0"))) not in ("General", "@")
    }
    hidden_columns = []
    for tag in re.findall(r"<(?:\w+:)?col\s[^>]*>", xml[: xml.find("sheetData")]):
        column = dict(re.findall(r"""(\w+)=["']([^"']*)""", tag))
        if column.get("hidden") in _TRUE or float(column.get("width", 1)) == 0:
            hidden_columns.append(range(int(column.get("min", 1)) - 1, int(column.get("max", 0))))
    epoch = _EPOCHS[any(each.get("date1904") in _TRUE for each in book.iter("{*}workbookPr"))]
    sheet = pl.Series("tag", [xml])
    if not codes and not sheet.str.contains(r"""\s(hidden=["'][1t]|t=["'][be]["'])""").item():
        return SheetLayout([], hidden_columns, epoch=epoch)
    if "0" in codes or sheet.str.contains(_UNADDRESSED_TAG).item():
        pattern = _XLSX_TAG.format(row="", cell="")
    else:  # no tag has to be counted, so only the relevant ones are extracted
        cell = rf"""[^>]*\s(?:s=["'](?:{"|".join(codes)})|t=["'][be])["']"""
        pattern = _XLSX_TAG.format(row=r"""[^>]*\shidden=["'][1t]""", cell=cell)
    tags = _locate_tags(sheet, pattern)
    is_hidden = ~pl.col("is_cell") & _get_attribute("hidden").is_in(_TRUE)
    hidden_rows = [range(row, row + 1) for row in tags.filter(is_hidden)["row"]]
    return SheetLayout(hidden_rows, hidden_columns, _select_formatted_cells(tags, codes), epoch)


def _get_split_part(text: pl.Expr, separator: str, index: int) -> pl.Expr:
    """Return the part of `text` before (0) or after (1) `separator`. Capture groups are much slower."""
    return text.str.splitn(separator, 2).struct[index]


def _get_attribute(name: str) -> pl.Expr:
    return _get_split_part(_get_split_part(pl.col("start_tag"), f' {name}="', 1), '"', 0)


def _locate_tags(sheet: pl.Series, pattern: str) -> pl.DataFrame:
    """Return each match of `pattern` in the XML `sheet`, with its row and column index.

    A tag without an address attribute gets the index after that of the previous tag.
    """

    def fill_by_counting(stated: pl.Expr, is_counted: pl.Expr) -> pl.Expr:
        count = is_counted.cum_sum().cast(pl.Int64)
        return (stated - count).forward_fill().fill_null(-1) + count

    tags = sheet.str.extract_all(pattern).explode().drop_nulls().to_frame()
    tags = tags.with_columns(start_tag=_get_split_part(pl.col("tag"), ">", 0))
    if tags["start_tag"].str.contains(r"['\t\r\n]").any():
        tags = tags.with_columns(pl.col("start_tag").str.replace_many([*"'\t\r\n"], [*'"   ']))
    tags = tags.with_columns(is_cell=pl.col("tag").str.contains(r"^<(\w+:)?c\b"), address=_get_attribute("r"))
    is_cell = pl.col("is_cell")
    row_number = pl.col("address").str.strip_chars_start(ascii_letters).cast(pl.Int64, strict=False)
    letters = tags["address"].str.strip_chars_end("0123456789").str.to_uppercase()
    indices = {each: get_column_index(each) for each in letters.drop_nulls().unique()}
    column = letters.replace_strict(indices, default=None, return_dtype=pl.Int64)
    return tags.with_columns(
        row=fill_by_counting(row_number - 1, ~is_cell),
        column=fill_by_counting(pl.when(is_cell).then(column).otherwise(-1), is_cell),
    )


def _select_formatted_cells(tags: pl.DataFrame, codes: dict[str, str | None]) -> pl.DataFrame:
    kind, style, value = pl.col("kind"), pl.col("style"), pl.col("value")
    cells = tags.filter("is_cell").with_columns(
        kind=_get_attribute("t").fill_null("n"),
        style=_get_attribute("s").fill_null("0"),
        value=_get_split_part(pl.col("tag"), "v>", 1).replace("", None),
    )
    is_formatted = kind.is_in(["n", "d"]) & style.is_in(list(codes))
    return cells.filter(value.is_not_null(), is_formatted | kind.is_in(["b", "e"])).select(
        "row",
        "column",
        number=pl.when(kind == "n").then(value.cast(pl.Float64, strict=False)),
        code=style.replace_strict(codes, default=None, return_dtype=pl.String),
        text=pl.when(kind == "b").then(value.replace({"0": "FALSE", "1": "TRUE"})),
    )


def _read_xls_layout(content: bytes, title: str) -> SheetLayout:
    book = xlrd.open_workbook(
        file_contents=content, formatting_info=True, on_demand=True, ragged_rows=True, logfile=io.StringIO()
    )
    sheet = book.sheet_by_name(title)
    cells: list[tuple[int, int, float | None, str | None, str | None]] = []
    for row in range(sheet.nrows):
        for column, cell in enumerate(sheet.row(row)):
            if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
                format_id = book.xf_list[cell.xf_index].format_key
                is_regional = format_id in (14, 22) or format_id not in book.format_map
                code = None if is_regional else book.format_map[format_id].format_str
                if code not in ("General", "@"):
                    cells.append((row, column, cell.value, code, None))
            elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
                cells.append((row, column, None, None, "TRUE" if cell.value else "FALSE"))
            elif cell.ctype == xlrd.XL_CELL_ERROR:
                cells.append((row, column, None, None, None))
    hidden_rows, hidden_columns = (
        [range(index, index + 1) for index, info in infos.items() if info.hidden]
        for infos in (sheet.rowinfo_map, sheet.colinfo_map)
    )
    frame = pl.DataFrame(cells, CELL_SCHEMA, orient="row")
    return SheetLayout(hidden_rows, hidden_columns, frame, _EPOCHS[book.datemode])


def _read_ods_layout(archive: zipfile.ZipFile, title: str) -> SheetLayout:
    """Read the layout of an ODS sheet, which stores each cell's displayed text next to its value."""
    hidden: dict[str, list[range]] = {"row": [], "column": []}
    counts = dict.fromkeys(hidden, 0)
    cells: list[tuple[int, int, None, str | None, str]] = []
    tags = [f"{_ODS_TABLE}table-{axis}" for axis in hidden]
    with archive.open("content.xml") as part:
        for _, element in etree.iterparse(part, tag=tags, resolve_entities=False, huge_tree=True):
            if [each.get(f"{_ODS_TABLE}name") for each in element.iterancestors("{*}table")] == [title]:
                axis = element.tag.rpartition("-")[2]
                indices = range(counts[axis], counts[axis] + _get_repeat_count(element, axis))
                counts[axis] = indices.stop
                if element.get(f"{_ODS_TABLE}visibility") in ("collapse", "filter"):
                    hidden[axis].append(indices)
                for column, code, text in _read_ods_cells(element):
                    cells += [(row, column, None, code, text) for row in indices]
            element.clear()
    return SheetLayout(hidden["row"], hidden["column"], pl.DataFrame(cells, CELL_SCHEMA, orient="row"))


def _read_ods_cells(row: Any) -> list[tuple[int, str | None, str]]:
    cells, start = [], 0
    for cell in row:
        count, kind = _get_repeat_count(cell, "column"), cell.get(f"{_ODS_OFFICE}value-type", "string")
        text = "".join(text for paragraph in cell.iterfind("{*}p") for text in paragraph.itertext()).strip()
        if kind != "string" and text and text != cell.get(f"{_ODS_OFFICE}value"):
            code = "0%" if kind == "percentage" else None
            cells += [(column, code, text) for column in range(start, start + count)]
        start += count
    return cells


def _get_repeat_count(element: Any, axis: str) -> int:
    return int(element.get(f"{_ODS_TABLE}number-{axis}s-repeated", 1))
