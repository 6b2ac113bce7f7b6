import io
import json

import polars as pl
import pytest

from adequa.errors import InputError, LimitError
from adequa.formats.external import read_items_table
from adequa.formats.tables.reader import read_table
from adequa.formats.tables.source import Upload, read_bytes, read_lines, read_text, read_toml, use_encoding

FRENCH = "source;texte\nHello;Déjà vu, à côté de l’église – “très” bien\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((FRENCH, encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        ("source,translation\n今天的天气很好，我们一起去公园散步吧,Nice day\n", "gb18030"),
        ("segment,text\n1,今日は天気がいいので、公園を散歩しましょう\n", "shift_jis"),
        ("é\n", "utf-8"),
        pytest.param(
            "source,translation\nGreen,\x1b[32mGreen\x1b[0m\n" + "Yes,Ja\n" * 100, "ascii", id="escapes"
        ),
        ("base+ft-2 +AGE- ~{ab~}\n", "utf-8"),
        ('<meta charset="iso-8859-1">é\n', "utf-8"),
        pytest.param("1,abc,4\n" * 50_000 + "2,José,3\n", "utf-8", id="first accent far down"),
    ],
)
def test_text_is_the_same_in_every_encoding(text, encoding):
    assert read_text(Upload("a.txt", text.encode(encoding))) == text


@pytest.mark.parametrize(
    ("text", "encoding"), [(FRENCH * 3, "cp1252"), ("Привет, как дела? Всё хорошо, спасибо.\n" * 3, "cp1251")]
)
def test_code_page_is_detected_from_accents_anywhere_in_the_file(text, encoding):
    text = "1,abc,4\n" * 50_000 + text
    assert read_text(Upload("a.txt", text.encode(encoding))) == text


def test_shared_latin_accents_are_decoded_at_any_offset():
    text = "1,abc,4\n" * 50_000 + "2,José Müller,it’s good\n"
    assert read_text(Upload("a.txt", text.encode("cp1252"))) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Это хороший перевод, но в нём есть ошибка.", "cp1251"),
        ("Příliš žluťoučký kůň úpěl ďábelské ódy.", "cp1250"),
        ("Bugün hava çok güzel, dışarı çıkalım.", "cp1254"),
        ("Die Tür ist grün, und das Mädchen läuft.", "mac-roman"),
        ("오늘 날씨가 좋아서 공원에 갑니다", "cp949"),
    ],
)
def test_long_code_page_files_are_detected(text, encoding):
    text = "source,translation\n" + f"The weather is fine today.,{text}\n" * 5000
    assert read_text(Upload("a.csv", text.encode(encoding))) == text


@pytest.mark.parametrize("ending", ["\n", "\r", " "])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Это хороший перевод, но в нём есть ошибка.", "cp1251"),
        ("Příliš žluťoučký kůň úpěl ďábelské ódy.", "cp1250"),
        ("今天的天气很好，我们一起去公园散步吧", "gb18030"),
        ("今日は天気がいいので、公園を散歩しましょう", "cp932"),
    ],
)
def test_single_early_accent_does_not_determine_code_page(text, encoding, ending):
    text = ending.join(["It is 20 °C.", *["The ferry leaves at six."] * 2000, *[text] * 20])
    assert read_text(Upload("a.txt", text.encode(encoding))) == text


@pytest.mark.parametrize("lines", [1, 2000, 300_000])
def test_stray_byte_in_utf8_is_rejected_with_its_line(lines):
    content = ("José,1,4\n" * lines).encode() + "René,2,3\n".encode("cp1252")
    with pytest.raises(InputError, match=f"(?i)line {lines + 1}: this is not utf-8"):
        read_text(Upload("a.txt", content))


@pytest.mark.parametrize(
    ("original", "misread_as"),
    [
        ("Die Tür ist grün.".encode(), "cp1252"),
        ("Déjà vu, l’été".encode(), "mac-roman"),
        ("Это хороший перевод".encode(), "cp1251"),
        ("今天的天气很好".encode(), "latin-1"),
        ("Это хороший перевод".encode("cp1251"), "cp1252"),
        ("Die Tür ist grün.".encode("cp1252"), "utf-8"),
    ],
)
def test_mojibake_is_rejected_with_line_number(original, misread_as):
    text = f"source,translation\nYes,Ja\nHello,{original.decode(misread_as, 'replace')}\n"
    with pytest.raises(InputError, match="line 3: the text is garbled"):
        read_text(Upload("a.csv", text.encode()))


def test_garbled_cells_are_rejected_in_other_containers():
    frame = pl.DataFrame({"source": ["Ja", "Die TÃ¼r"], "translation": ["Yes", "The door"]})
    frame.write_excel(workbook := io.BytesIO())
    with pytest.raises(InputError, match="row 3: the text is garbled, as in 'TÃ¼r' for 'Tür'"):
        read_table(Upload("a.xlsx", workbook.getvalue()))
    with pytest.raises(InputError, match="record 2: the text is garbled"):
        read_table(Upload("a.json", json.dumps(frame.to_dicts()).encode()))


@pytest.mark.parametrize(
    "text",
    [
        "Die Tür ist grün.\nDas Mädchen läuft.\nEin System schrieb TÃ¼r.\n",
        "NÃO É VERDADE\n„Fuß“ – Å…\n",
        "Þú átt að fá það\nकिताब 😀 ½ × 3 °C\n",
    ],
)
def test_text_that_is_mostly_intact_is_read(text):
    assert read_text(Upload("a.txt", text.encode())) == text


@pytest.mark.parametrize("text", ["Die Tür öffnet", "Это хороший перевод", "今天的天气很好"])
def test_one_garbled_system_of_two_is_read(text):
    content = f"A,{text}\nB,{text.encode().decode('latin-1')}\n" * 20
    assert read_text(Upload("a.txt", content.encode())) == content


def test_one_garbled_system_is_not_oversampled():
    content = "A,TÃ¼r\nB,Tür\nC,Tür\nD,Tür\n" * 250
    assert read_text(Upload("a.txt", content.encode())) == content


@pytest.mark.parametrize("file_encoding", ["utf-8", "utf-8-sig"])
def test_utf8_override_keeps_mojibake(file_encoding):
    assert read_text(Upload("a.txt", "Die TÃ¼r".encode(file_encoding), encoding="UTF8")) == "Die TÃ¼r"


def test_utf8_override_keeps_mojibake_in_other_containers():
    frame = pl.DataFrame({"source": ["The door"], "translation": ["Die TÃ¼r"]})
    frame.write_excel(workbook := io.BytesIO())
    tmx = (
        '<tmx version="1.4"><header srclang="en"/><body><tu><tuv xml:lang="en"><seg>The door</seg></tuv>'
        '<tuv xml:lang="de"><seg>Die TÃ¼r</seg></tuv></tu></body></tmx>'
    )
    for content in (workbook.getvalue(), json.dumps(frame.to_dicts()).encode(), tmx.encode()):
        table = read_items_table(Upload("items", content, encoding="utf-8"), frame.columns, None).table
        assert table.frame["translation"].to_list() == ["Die TÃ¼r"]


def test_code_page_override_that_garbles_the_text_is_rejected():
    with pytest.raises(InputError, match="line 1: the text is garbled"):
        read_text(Upload("a.txt", "Die Tür".encode(), encoding="cp1252"))


def test_encoding_override_applies_to_data_but_not_to_settings():
    with use_encoding("cp850"):
        assert read_text(Upload("a.txt", "Tür".encode("cp850"))) == "Tür"
        assert read_toml(Upload("s.toml", 'name = "Tür"'.encode())) == {"name": "Tür"}
    assert read_text(Upload("a.txt", "Tür".encode())) == "Tür"


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("utf-8", "line 2: this is not utf-8"), ("klingon", "not a known encoding"), ("hex", "not a known")],
)
def test_wrong_encoding_override_is_rejected(encoding, message):
    with pytest.raises(InputError, match=message):
        read_text(Upload("a.txt", "a\nTür\n".encode("cp1252"), encoding=encoding))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "one\u2028still\x85one\x0chere\r\ntwo\rtoo\n\nfour\n",
            ["one\u2028still\x85one\x0chere", "two\rtoo", "", "four"],
        ),
        ("one\rtwo\r", ["one", "two"]),
    ],
)
def test_lines_split_only_at_line_terminators(text, expected):
    assert read_lines(Upload("a.txt", text.encode())) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("item\ttext\n1\tone\rtoo\n2\ttwo\n", "one\rtoo"),
        ('item,text\r\n1,one\rtoo\r\n2,"two"\r\n', "one\rtoo"),
        ('item,text\r1,"one\ntoo"\r2,two\r', "one\ntoo"),
    ],
)
def test_minority_line_break_is_preserved_in_cell(text, expected):
    assert read_table(Upload("a.csv", text.encode())).frame.rows() == [("1", expected), ("2", "two")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf\n", "is empty"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a text"),
    ],
)
def test_files_without_text_are_rejected(content, message):
    with pytest.raises(InputError, match=message):
        read_text(Upload("a.txt", content))


def test_truncated_last_character_is_rejected():
    with pytest.raises(InputError, match="line 3"):
        read_text(Upload("a.txt", "Tür\ngrün\nFuß".encode()[:-1]))


def test_paths_that_are_not_files_are_rejected(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_text(tmp_path / "none.txt")
    with pytest.raises(InputError, match="is a folder"):
        read_text(tmp_path)


def test_file_past_the_limit_is_rejected_unread(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(1024**2 + 1)
    with pytest.raises(LimitError, match="limit of 1 MB"):
        read_bytes(tmp_path / "big.csv", limit=1024**2)


def test_toml_saved_by_notepad_is_read():
    assert read_toml(Upload("s.toml", 'name = "é"\r\n'.encode("utf-8-sig"))) == {"name": "é"}
    with pytest.raises(InputError, match=r"s\.toml is not valid TOML.*line 2"):
        read_toml(Upload("s.toml", b"a = 1\nb = oops\n"))


@pytest.mark.parametrize("depth", [40, 5000])
def test_deep_toml_is_rejected(depth):
    with pytest.raises(LimitError, match="nested"):
        read_toml(Upload("s.toml", b"a = " + b"[" * depth + b"]" * depth))
