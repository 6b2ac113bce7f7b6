import io
import re
import zipfile
from datetime import date, datetime, time

import openpyxl
import pytest
import xlwt

from adequa.errors import InputError
from adequa.formats.ratings.reader import read_ratings
from adequa.formats.tables.number_formats import format_number
from adequa.formats.tables.reader import read_table
from adequa.formats.tables.source import Upload
from adequa.formats.tables.times import read_times

DISPLAYED = [
    (0.5, "0%", "50%"),
    (10.5, '"€"#,##0.00', "€10.50"),
    (time(14, 30), "h:mm", "14:30"),
    (date(2024, 5, 3), "d-mmm", "3-May"),
    (True, "General", "TRUE"),
    (12, "General", "12"),
    ("Hallo", "0%", "Hallo"),
]


def build_xlsx(rows, hidden_rows=(), hidden_columns=()):
    """A cell is a value or a (value, format code) pair. The table starts at B2."""
    workbook = openpyxl.Workbook()
    for row_number, row in enumerate(rows, 2):
        for column_number, cell in enumerate(row, 2):
            value, code = cell if isinstance(cell, tuple) else (cell, "General")
            workbook.active.cell(row_number, column_number, value).number_format = code
    for number in hidden_rows:
        workbook.active.row_dimensions[number].hidden = True
    for letter in hidden_columns:
        workbook.active.column_dimensions[letter].hidden = True
    workbook.save(buffer := io.BytesIO())
    return Upload("t.xlsx", buffer.getvalue())


def build_xls(rows, hidden_rows=(), hidden_columns=()):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Data")
    for row_index, row in enumerate(rows, 1):
        for column_index, cell in enumerate(row, 1):
            value, code = cell if isinstance(cell, tuple) else (cell, "General")
            sheet.write(row_index, column_index, value, xlwt.easyxf(num_format_str=code))
    for number in hidden_rows:
        sheet.row(number - 1).hidden = True
    for letter in hidden_columns:
        sheet.col(ord(letter) - ord("A")).hidden = True
    workbook.save(buffer := io.BytesIO())
    return Upload("t.xls", buffer.getvalue())


@pytest.mark.parametrize("build", [build_xlsx, build_xls])
def test_texts_are_read_as_displayed(build):
    table = read_table(build([["translation"], *([(value, code)] for value, code, _ in DISPLAYED)]))
    assert table.get_texts("translation").to_list() == [text for _, _, text in DISPLAYED]


def test_cells_without_addresses_are_counted():
    content = build_xlsx([["translation"], [(0.5, "0%")], [(0.25, "0.0%")]]).content
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(buffer := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb'<c r="\w+"', b"<c", old.read(name)))
    assert read_table(Upload("t.xlsx", buffer.getvalue())).get_texts("translation").to_list() == [
        "50%",
        "25.0%",
    ]


def test_ods_reader_applies_display_attributes():
    def format_cell(text, attributes='office:value-type="string"'):
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    percent = format_cell("50 %", 'office:value-type="percentage" office:value="0.5"')
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            '<table:table table:name="a">'
            '<table:table-column/><table:table-column table:visibility="collapse"/>'
            f"<table:table-row>{format_cell('New')}{format_cell('Old')}</table:table-row>"
            '<table:table-row table:visibility="filter" table:number-rows-repeated="2">'
            f"{percent}{format_cell('x')}</table:table-row>"
            "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    table = read_table(Upload("t.ods", buffer.getvalue()))
    assert table.get_texts("New").to_list() == ["50 %", "50 %"]
    assert table.visible_headers == ["New"]
    assert "(rows 2, 3)" in table.warnings[0]


@pytest.mark.parametrize(
    ("value", "code", "expected"),
    [
        (1234.5, "#,##0.00 [$€-407]", "1,234.50 €"),
        (-1234.5, "$#,##0_);[Red]($#,##0)", "($1,235)"),
        (-3, "$0.00", "-$3.00"),
        (0, '0.0;-0.0;"none"', "none"),
        (2.675, "0.00", "2.68"),
        (0.5, "#.##", ".5"),
        (7, "000", "007"),
        (0.125, "0.0%", "12.5%"),
        (5, '0" kg"', "5 kg"),
        (10.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$10.50"),
        (45415.604166667, "yyyy\\-mm\\-dd hh:mm:ss", "2024-05-03 14:30:00"),
        (45415, "[$-409]dddd, mmmm d, yy;@", "Friday, May 3, 24"),
        (45415, 'm"月"d"日"', "5月3日"),
        (0.604166667, "h:mm AM/PM", "2:30 PM"),
        (1.5, "[h]:mm", "36:00"),
        (0.0025, "mm:ss", "03:36"),
        (45415, "[$-407]d. mmmm", None),
        (45415, "[$-F800]dddd, mmmm dd, yyyy", None),
        (0.5, "# ?/?", None),
        (12345, "0.00E+00", None),
        (5, '[>3]"many";0', None),
    ],
)
def test_numbers_are_formatted_by_their_format_code(value, code, expected):
    assert format_number(value, code, datetime(1899, 12, 30)) == expected


@pytest.mark.parametrize("cell", [(date(2024, 5, 3), "mm-dd-yy"), (0.5, "# ?/?"), "#NAME?"])
def test_unknown_displayed_text_is_rejected_by_address(cell):
    table = read_table(build_xlsx([["source", "translation"], ["a", "b"], ["c", cell]]))
    with pytest.raises(InputError, match="cell C4 under 'translation'"):
        table.get_texts("translation")
    assert table.get_texts("translation", strict=False).to_list() == table.frame["translation"].to_list()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([(3.456789, "0.0"), (1234.5, "#,##0")], [3.456789, 1234.5]),
        ([(0.855, "0%"), (0.7, "0%")], [0.855, 0.7]),
        ([(0.855, "0%"), 70], [85.5, 70]),
    ],
)
def test_formatted_scores_keep_their_full_value(cells, expected):
    assert (
        read_table(build_xlsx([["score"], *([cell] for cell in cells)])).parse_numbers("score").to_list()
        == expected
    )


def test_formatted_criterion_column_with_a_gap_is_read():
    rows = [["rater", "item", "fluency"], ["ann", 1, (4.25, "0")], ["ann", 2, None], ["ann", 3, (2, "0")]]
    assert read_ratings(build_xlsx(rows)).rows["score"].to_list() == [4.25, 2]


def test_ids_keep_displayed_zeros_but_no_grouping():
    table = read_table(build_xlsx([["id"], [(7, "000")], [(1234, "#,##0.00")]]))
    assert table.get_ids("id").to_list() == ["007", "1234"]


def test_time_cells_retain_undisplayed_precision():
    table = read_table(build_xlsx([["time"], [(datetime(2030, 1, 1, 0, 0, 30), "h:mm")]]))
    assert read_times(table, "time").to_list() == [1_893_456_030]


@pytest.mark.parametrize("build", [build_xlsx, build_xls])
def test_hidden_rows_are_read_with_a_warning(build):
    rows = [["rater", "item", "score"], *(["ann", item, item] for item in range(1, 5))]
    ratings = read_ratings(build(rows, hidden_rows=[4, 5, 20]))
    assert ratings.rows["score"].to_list() == [1, 2, 3, 4]
    assert any("hidden or filtered rows were read too (rows 4, 5)" in warning for warning in ratings.warnings)


@pytest.mark.parametrize("build", [build_xlsx, build_xls])
def test_hidden_column_is_matched_only_when_named(build):
    table = read_table(build([["score", "rating", "system"], [1, 2, "A"]], hidden_columns="BD"))
    synonyms = {"score": ("rating",), "system": ()}
    assert table.visible_headers == ["rating"]
    with pytest.raises(InputError, match=r'hidden.*--column "system=system"'):
        table.match_headers(synonyms)
    assert table.match_headers(synonyms, {"system": "system"}) == {"score": "rating", "system": "system"}
    assert table.match_headers(synonyms, {"system": "", "score": "score"}) == {"score": "score"}
