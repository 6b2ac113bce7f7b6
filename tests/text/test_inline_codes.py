"""Finding and comparing tags and placeholders."""

import polars as pl
import pytest

from adequa.text.inline_codes import compare_codes, find_codes
from adequa.text.word_count import count_words

PLURAL = "{n, plural, one {# file} other {files of {name}}}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            '😀 <a href="/x?a>b" download>Go</a><br/><0>',
            ['<a href="/x?a>b" download>', "</a>", "<br/>", "<0>"],
        ),
        (
            "%s, %2$d, %(name)s, %.2f%%, %@, %1 and %dx%d",
            ["%s", "%2$d", "%(name)s", "%.2f", "%@", "%1", "%d", "%d"],
        ),
        (
            "{0} {a.b} {{ c }} ${d} %{e} {f:>5} {}",
            ["{0}", "{a.b}", "{{ c }}", "${d}", "%{e}", "{f:>5}", "{}"],
        ),
        (PLURAL, ["{n, plural,", "{name}"]),
        ("50% off, 100%ig, %50, 20 % de plus, %%d, a <b and c> d, x < y, {not a name}", []),
    ],
)
def test_codes_are_found_at_code_point_offsets(text, expected):
    assert [text[start:end] for start, end in find_codes(text)] == expected


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        ("<b>a</b> <i>b</i>", "<i>b</i> <b>a</b>", []),
        ('<a href="/en">a</a><br>', '<a href="/de">a</a><br>', []),
        ("%s has %d", "%2$d bei %1$s", []),
        (PLURAL, "{n, plural, one {# plik} few {pliki {name}} other {plików {name}}}", []),
        ("end</b>", "Ende</b>", []),
        ("%1$s %2$s", "%1$s %1$s", [("missing", "%2$s"), ("extra", "%1$s")]),
        ("%s and %s", "%s", [("missing", "%s")]),
        ("{name}", "{Name}", [("missing", "{name}"), ("extra", "{Name}")]),
        ("<b>a</b>", "<b>a", [("missing", "</b>"), ("unpaired", "<b>")]),
        ("<b>a</b>", "</b>a<b>", [("unpaired", "</b>"), ("unpaired", "<b>")]),
        ("<b><i>a</i></b>", "<b><i>a</b></i>", [("unpaired", "<i>"), ("unpaired", "</i>")]),
    ],
)
def test_comparison_reports_missing_extra_and_unpaired_codes(source, translation, expected):
    assert [(issue.type, issue.code) for issue in compare_codes(source, translation)] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('Read <a href="x" title="a b">our policy</a>.', 3),
        ("Hello <x1/>! <x2/> <x3/>", 1),
        ("One<br/>two<br>three", 3),
        ("Un<b>believ</b>able %d files", 3),
        ("<g1>保存</g1>する", 4),
    ],
)
def test_word_count_skips_tags(text, expected):
    assert pl.select(count_words(pl.lit(text))).item() == expected
