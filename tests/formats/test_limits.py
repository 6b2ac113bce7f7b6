"""Files past a limit, given to the real command under a cap on memory and time."""

import io
import subprocess
import sys
import zipfile

import openpyxl
import polars as pl
import pytest

from adequa.errors import InputError, LimitError
from adequa.formats.tables import safe_unpack
from adequa.formats.tables.reader import read_table
from adequa.formats.tables.source import Upload

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps memory")

HEADER = b"rater,item,score\n"
MB = 1024**2
MEMORY_LIMITED_SCRIPT = (
    "import resource, runpy;"
    f"resource.setrlimit(resource.RLIMIT_DATA, ({768 * MB}, {768 * MB}));"
    "resource.setrlimit(resource.RLIMIT_CPU, (20, 20));"
    "runpy.run_module('adequa', run_name='__main__')"
)
SPREADSHEET_NAMESPACE = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
BILLION_LAUGHS_ENTITIES = '<!ENTITY e0 "ha">' + "".join(
    f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10)
)
TMX = (
    '<tmx version="1.4"><header srclang="en"/><body><tu tuid="&e10;">'
    '<tuv xml:lang="en"><seg>&e10;</seg></tuv><tuv xml:lang="fr"><seg>b</seg></tuv></tu></body></tmx>'
)


def build_zip(parts, method=zipfile.ZIP_DEFLATED):
    """Return a ZIP archive of `parts`, whose values are strings or lists of byte chunks."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method, compresslevel=1) as archive:
        for name, chunks in parts.items():
            with archive.open(name, "w") as part:
                part.writelines([chunks.encode()] if isinstance(chunks, str) else chunks)
    return buffer.getvalue()


def build_xlsx(rows, shared="", method=zipfile.ZIP_DEFLATED):
    openpyxl.Workbook().save(buffer := io.BytesIO())
    with zipfile.ZipFile(buffer) as archive:
        parts = {name: [archive.read(name)] for name in archive.namelist()}
    parts["xl/worksheets/sheet1.xml"] = (
        f"<worksheet {SPREADSHEET_NAMESPACE}><sheetData>{rows}</sheetData></worksheet>"
    )
    parts["xl/sharedStrings.xml"] = f"<sst {SPREADSHEET_NAMESPACE}><si><t>{shared}</t></si></sst>"
    return build_zip(parts, method)


def build_ods(rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    return build_zip(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="a">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        }
    )


def format_ods_row(text, column_count=1, row_count=1):
    return (
        f'<table:table-row table:number-rows-repeated="{row_count}">'
        f'<table:table-cell office:value-type="string" table:number-columns-repeated="{column_count}">'
        f"<text:p>{text}</text:p></table:table-cell></table:table-row>"
    )


def build_parquet(frame):
    frame.lazy().sink_parquet(buffer := io.BytesIO(), statistics=False, row_group_size=1_000_000)
    return buffer.getvalue()


def build_repeated_frame(value, rows, columns=1):
    return pl.LazyFrame().select(pl.repeat(value, rows).alias(str(n)) for n in range(columns))


def build_shared_text_parquet():
    text = "x" * 100_000
    return build_parquet(pl.select(rater=pl.repeat(text, 50_000, dtype=pl.Enum([text])).cast(pl.Categorical)))


FILES = {
    "size.csv": (None, "larger than the limit of 2,048 MB"),
    "columns.csv": (lambda: b"a," * 1_000_000 + b"\n1\n", "columns; the limit is 2,000"),
    "blanks.csv": (lambda: b"a," * 1999 + b"a" + b"\n1" * 90_000, "the limit is 25,000,000 cells"),
    "blanks.jsonl": (
        lambda: b"".join(b'{"k%d":1}\n' % (n % 2000) for n in range(90_000)),
        "the limit is 25,000,000 cells",
    ),
    "id.csv": (lambda: HEADER + b"x" * 20 * MB + b",1,3\n", "limit of 500 characters"),
    "text.csv": (
        lambda: b"rater, item, score, source\na, 1, 3, " + b"x" * 20 * MB,
        "limit of 20,000 characters",
    ),
    "nested.json": (lambda: b'{"rater":' + b"[" * MB, "limit of 32 levels"),
    "nested.toml": (lambda: b"a." * MB + b"a = 1", "limit of 32 levels"),
    "size.toml": (lambda: b"# " * 6 * MB, "limit of 10 MB"),
    "entities.tmx": (
        lambda: f"<!-- <tmx> --><!DOCTYPE tmx [{BILLION_LAUGHS_ENTITIES}]>{TMX}".encode(),
        "defines entities",
    ),
    "unpacked.xlsx": (lambda: build_zip({"a": [bytes(MB)] * 513}), "limit of 512 MB"),
    "far.xlsx": (
        lambda: build_xlsx('<row><c r="A1"><v>1</v></c></row><row><c r="ZZ1000000"><v>1</v></c></row>'),
        "1,000,000 rows of 702 columns",
    ),
    "unnumbered.xlsx": (
        lambda: build_xlsx(f'<row>{"<c><v>1</v></c>" * 2000}</row><row r="1000000"><c><v>1</v></c></row>'),
        "MB of memory",
    ),
    "shared.xlsx": (
        lambda: build_xlsx('<row><c t="s"><v>0</v></c></row>' * 100_000, shared="x" * MB),
        "MB of memory",
    ),
    "repeated.ods": (
        lambda: build_ods(format_ods_row("x" * 30_000, column_count=90, row_count=1_000_000)),
        "MB of memory",
    ),
    "columns.parquet": (
        lambda: build_parquet(build_repeated_frame(1, 1, 2001)),
        "columns; the limit is 2,000",
    ),
    "cells.parquet": (
        lambda: build_parquet(build_repeated_frame(None, 1_000_000, 201)),
        "the limit is 200,000,000 cells",
    ),
    "blanks.parquet": (lambda: build_parquet(build_repeated_frame(True, 1_000_000, 150)), "MB of memory"),
    "shared.parquet": (build_shared_text_parquet, "the limit of 2,048 MB"),
}


@pytest.mark.parametrize("name", FILES)
def test_oversized_file_is_rejected_with_bounded_resources(tmp_path, home, monkeypatch, name):
    build_content, message = FILES[name]
    with (path := tmp_path / name).open("wb") as file:
        file.write(build_content()) if build_content else file.truncate(2048 * MB + 1)
    for variable in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"):  # each thread takes memory
        monkeypatch.setenv(variable, "2")
    command = ["new", "study", "--from"] if path.suffix in (".toml", ".tmx") else ["analyze"]
    process = subprocess.run(
        [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, *command, path], capture_output=True, text=True
    )
    assert process.returncode in (1, 2)
    assert message in " ".join(process.stderr.split())
    assert "Traceback" not in process.stderr


def test_decompression_has_its_own_limits(monkeypatch):
    monkeypatch.setattr(safe_unpack, "MAX_UNPACKING_BYTES", 100 * MB)
    workbook = Upload("a.ods", build_ods(format_ods_row("x" * 1000, column_count=10, row_count=30_000)))
    with pytest.raises(LimitError, match="limit of 100 MB of memory"):
        read_table(workbook)
    monkeypatch.setattr(safe_unpack, "MAX_UNPACKING_SECONDS", 0)
    with pytest.raises(LimitError, match="limit of 0 seconds"):
        read_table(workbook)


def test_blank_cells_that_are_only_formatted_do_not_count():
    rows = '<row><c r="A1"><v>1</v></c><c r="XFD1" s="0"/></row><row><c r="A2"><v>2</v></c></row>'
    rows += '<row r="1048576"><c r="AZ1048576" s="0"/></row>'
    assert read_table(Upload("a.xlsx", build_xlsx(rows))).frame.rows() == [("2",)]
    assert (
        read_table(
            Upload("a.ods", build_ods(format_ods_row("a") + format_ods_row("b", row_count=2)))
        ).frame.rows()
        == [("b",)] * 2
    )


def test_compression_method_with_an_unbounded_ratio_is_rejected():
    with pytest.raises(InputError, match="not a workbook"):
        read_table(Upload("a.xlsx", build_xlsx("", method=zipfile.ZIP_BZIP2)))
