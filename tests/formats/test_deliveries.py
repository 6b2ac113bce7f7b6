"""Reading XLIFF, TMX and PO files and tables for a localisation review."""

from dataclasses import replace

import pytest
from helpers.localisation import build_unit, build_xliff
from helpers.studies import build_text_upload

from adequa.errors import InputError
from adequa.formats.items.deliveries import read_deliveries
from adequa.formats.items.reader import read_items

LINK = 'Read <g id="1" ctype="link">this</g>.'


def read_rows(files, *columns, vendors=()):
    return read_deliveries(files, vendors, {}, is_localisation=True).select(columns).rows()


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        (LINK, 'Lies <g id="1">das</g>.', ("Read <link1>this</link1>.", "Lies <link1>das</link1>.")),
        (
            '<bpt id="1">&lt;b></bpt>A<ept id="1">&lt;/b></ept>',
            '<bpt id="1"/>B<ept id="1"/>',
            ("<b>A</b>", "<b>B</b>"),
        ),
        ('<bx id="1" rid="7"/>A<ex id="2" rid="7"/>', "<mrk mtype='term'>B</mrk>", ("<g7>A</g7>", "B")),
        ('A <x id="n" equiv-text="{{n}}"/><x id="2"/>', 'B <x id="n"/>', ("A {{n}}<x2/>", "B {{n}}")),
        ('A<ph id="1">\\tab</ph>', 'B<it id="2" pos="close"/>', ('A<x1 text="\\tab"/>', "B</g2>")),
    ],
)
def test_xliff_1_inline_elements_become_tags(source, target, expected):
    assert read_rows([build_xliff(build_unit(source, target))], "source", "translation") == [expected]


def test_xliff_2_unit_has_its_original_codes_and_details():
    file = build_text_upload(
        '<xliff version="2.0" xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="de" '
        'xmlns:slr="urn:oasis:names:tc:xliff:sizerestriction:2.0"><file id="f1">'
        '<unit id="u" name="greeting" slr:sizeRestriction="2,9"><notes><note>Short</note></notes>'
        '<originalData><data id="a">&lt;b></data><data id="b">&lt;/b></data></originalData>'
        '<segment><source><pc id="1" dataRefStart="a" dataRefEnd="b">Hi</pc></source>'
        '<target><pc id="1">Hallo</pc></target></segment>'
        '<segment><source><sc id="2"/>Bye<ec startRef="2"/><ph id="3"/></source></segment>'
        "</unit></file></xliff>"
    )
    assert read_rows([file], "source", "translation", "key", "note", "max_length", "other_length") == [
        ("<b>Hi</b>", "<b>Hallo</b>", "greeting", "Short", "9", "0"),
        ("<g2>Bye</g2><x3/>", "", "greeting", "Short", "9", "5"),
    ]


def test_tmx_tags_are_matched_across_languages():
    file = build_text_upload(
        '<tmx version="1.4"><header srclang="en"/><body><tu tuid="k"><note>N</note>'
        '<tuv xml:lang="en"><seg><bpt i="1" x="5">{\\b </bpt>A<ept i="1">}</ept>'
        '<ph>&lt;img alt="<sub>Logo</sub>"/></ph></seg></tuv>'
        '<tuv xml:lang="de"><seg><bpt i="2" x="5">{\\b </bpt>B<ept i="2">}</ept></seg></tuv>'
        "</tu></body></tmx>"
    )
    assert read_rows([file], "source", "translation", "key", "note") == [
        ('<g5>A</g5><img alt="Logo"/>', "<g5>B</g5>", "k", "N")
    ]


def test_po_keeps_untranslated_and_fuzzy_messages():
    file = build_text_upload(
        *("#. A button", "#, max-length:8", 'msgctxt "save"', 'msgid "Save"', 'msgstr "Sichern"', ""),
        *(
            "#: app.py:3",
            'msgid "Open"',
            'msgstr ""',
            "",
            "#: app.py:4",
            "#, fuzzy",
            'msgid "Close"',
            'msgstr "Zu"',
        ),
    )
    assert read_rows([file], "translation", "key", "note", "max_length") == [
        ("Sichern", "save", "A button", "8"),
        ("", "app.py:3", None, None),
        ("", "app.py:4", None, None),
    ]


def test_table_columns_give_the_details():
    file = build_text_upload(
        "Key,Source,Target,Context,Max length", "menu.save,Save,Sichern,A button,8", name="ui.csv"
    )
    assert read_rows([file], "file", "key", "note", "max_length") == [
        ("ui.csv", "menu.save", "A button", "8")
    ]


def test_length_limit_that_is_no_number_is_rejected():
    with pytest.raises(InputError, match="'short' is not a whole number"):
        read_rows([build_text_upload("source,target,max length", "Save,Sichern,short")], "key")


def test_only_character_limits_are_kept():
    units = (
        build_unit("A", "B", 1, 'maxwidth="90"')
        + f'<group size-unit="char" maxwidth="4">{build_unit("C", "D", 2)}</group>'
    )
    assert read_rows([build_xliff(units)], "max_length") == [(None,), ("4",)]


def test_wholly_untranslated_file_is_kept():
    units = build_unit("Save", "") + build_unit("Open", "Open", 2).replace("<target", '<target state="new"')
    assert read_rows([build_xliff(units)], "source", "translation") == [("Save", ""), ("Open", "")]


def test_other_protocols_still_get_plain_translated_text():
    file = build_xliff(build_unit(LINK, 'Lies <g id="1">das</g>.') + build_unit("Save", "", 2))
    assert read_items(file).select("source", "translation").rows() == [("Read this.", "Lies das.")]


def test_files_of_one_vendor_keep_their_equal_units():
    files = [
        build_xliff(build_unit("OK", "OK") + build_unit(name, "x", 2), name) for name in ("a.xlf", "b.xlf")
    ]
    assert read_rows(files, "system", "item", "key") == [
        (None, f"{name}:{key}", key) for name in ("a.xlf", "b.xlf") for key in "12"
    ]


def test_vendors_share_segments_with_the_same_id_and_source():
    files = [
        build_xliff(build_unit("Save", "Sichern") + build_unit("Open", "Auf", 2)),
        build_xliff(build_unit("Save", "Speichern"), "other.xlf"),
        build_xliff(build_unit("Close", "Zu", 2)),
    ]
    rows = read_rows(files, "segment", "file", vendors=["A", "B", "B"])
    assert rows[0][0] == rows[2][0]
    assert len({segment for segment, _ in rows}) == 3
    assert [file for _, file in rows] == ["app.xlf", "app.xlf", "other.xlf", "app.xlf"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [(("A.xlf", "B.xlf"), ["A", "B"]), (("in/A/de/x.xlf", "in/B/de/x.xlf"), ["A", "B"])],
)
def test_competing_files_are_named_by_directory_or_file(names, expected):
    files = [build_xliff(build_unit("Save", name), name) for name in names]
    assert [system for (system,) in read_rows(files, "system")] == expected


def test_language_pairs_may_differ_only_by_an_omitted_region():
    files = [build_xliff(build_unit(tag, "x"), f"{tag}.xlf", ("en", tag)) for tag in ("pt", "pt-BR", "pt-PT")]
    assert len(read_rows(files[:2], "item")) == 2
    with pytest.raises(InputError, match="one study for each pair"):
        read_rows(files, "item")


def test_file_given_twice_is_rejected():
    file = build_xliff(build_unit("Save", "Sichern"))
    with pytest.raises(InputError, match=r"Two files are named app\.xlf"):
        read_rows([file, replace(file)], "item")
