"""Finding glossary terms in texts of several scripts."""

import unicodedata

import pytest

from adequa.text.term_matching import PREFIX_LENGTH, SearchableText, normalize_term


@pytest.mark.parametrize(
    ("terms", "text", "expected"),
    [
        (["file"], "😀 Files, FILE, profile, filesystem", ["Files", "FILE"]),
        (["app", "cafe"], "apple café app", ["app"]),
        (
            ["policy", "privacy policy"],
            "Privacy\u00a0<b>policy</b> or policy",
            ["Privacy\u00a0<b>policy", "policy"],
        ),
        (["name", "link"], "{name} <link1>here</link1>", []),
        (["C++", "Acme"], "C++ and C by Acme™", ["C++", "Acme"]),
        (["Straße", "İptal"], "STRASSE iptal", ["STRASSE", "iptal"]),
        (["café"], unicodedata.normalize("NFD", "Un café"), [unicodedata.normalize("NFD", "café")]),
        (["файл"], "с файлом", ["файлом"]),
        (["文件", "云", "PDF"], "将PDF文件存到云端", ["PDF", "文件", "云"]),
        (["ファイル", "カ"], "ﾌｧｲﾙをガイドに", ["ﾌｧｲﾙ"]),
        (["ไฟล์"], "บันทึกไฟล์นี้", ["ไฟล์"]),
        (["파일", "가"], "파일을 각각", ["파일"]),
        (["ملف"], "احفظ بالمَلف", ["مَلف"]),
        (["קובץ"], "שמור את הקובץ", ["קובץ"]),
        (["फ़ाइल"], "फ़ाइलें खोलें", ["फ़ाइलें"]),
    ],
)
def test_terms_are_found_through_the_prefix_index(terms, text, expected):
    searchable = SearchableText(text)
    keys = [key for key in map(normalize_term, terms) if key[:PREFIX_LENGTH] in searchable.get_prefixes()]
    assert [text[match.start : match.end] for match in searchable.find_terms(keys)] == expected
