"""The variants of Pearmut, XLIFF, TMX, WMT XML and PO files that their tools and standards allow."""

import json

import pytest

from adequa.errors import InputError
from adequa.formats.external import read_study_settings
from adequa.formats.items.reader import read_items
from adequa.formats.ratings.reader import read_ratings
from adequa.formats.tables.source import Upload


def build_file(text, encoding="utf-8"):
    return Upload("file.txt", text.encode(encoding))


def build_campaign(*sources, **fields):
    document = [{"item_id": "x", "src": source, "tgt": {"A": source.lower()}} for source in sources]
    return build_file(json.dumps({"campaign_id": "c", "data": [document], **fields}))


def test_pearmut_campaign_without_info_has_pearmuts_default_protocol():
    assert read_items(build_campaign("One"))["translation"].to_list() == ["one"]
    assert read_study_settings(build_campaign("One"))["protocol"] == "esa"


def test_pearmut_item_id_may_repeat():
    items = read_items(build_campaign("Zero", "One", "Zero", info={"protocol": "DA"}))
    assert items.select("segment", "source").rows() == [("x#1", "Zero"), ("x#2", "One")]


@pytest.mark.parametrize(
    "text",
    [
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" xmlns:its="http://www.w3.org/2005/11/its" '
        'its:version="2.0"\nversion="1.2"><file original="f" source-language="de" target-language="en"><body>'
        '<trans-unit id="1"><source>Ja</source><target>Yes</target></trans-unit></body></file></xliff>',
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" xmlns:x="urn:x" x:version="1.0" version="2.1" '
        'srcLang="de" trgLang="en"><file id="f"><unit id="1"><segment><source>Ja</source><target>Yes</target>'
        "</segment></unit></file></xliff>",
    ],
)
def test_xliff_version_is_the_unprefixed_attribute(text):
    assert read_items(build_file(text)).select("source", "translation").rows() == [("Ja", "Yes")]


def test_xml_is_read_in_its_declared_code_page():
    text = (
        '<?xml version="1.0" encoding="ISO-8859-2"?>' + build_tmx({"en": "Yes", "pl": "Są"}).content.decode()
    )
    assert read_items(build_file(text, "iso-8859-2"))["translation"].to_list() == ["Są"]


def build_tmx(*units, source_language="*all*"):
    body = "".join(
        "<tu>"
        + "".join(f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in unit.items())
        + "</tu>"
        for unit in units
    )
    return build_file(f'<tmx version="1.4"><header srclang="{source_language}"/><body>{body}</body></tmx>')


MEMORY = build_tmx(
    {"de-DE": "Bus", "en-US": "bus", "pt-BR": "ônibus", "pt-PT": "autocarro"}, source_language="en"
)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [({"source": "de", "translation": "EN"}, ("Bus", "bus")), ({"translation": "pt_BR"}, ("bus", "ônibus"))],
)
def test_tmx_language_matches_its_only_region(columns, expected):
    assert read_items(MEMORY, columns=columns).select("source", "translation").rows() == [expected]


def test_tmx_language_with_two_regions_needs_the_region():
    with pytest.raises(InputError, match="pt-br, pt-pt"):
        read_items(MEMORY, columns={"source": "en", "translation": "pt"})


def test_tmx_placeholder_with_subflow_is_preserved():
    segment = 'See <ph>&lt;img alt="<sub>a <hi>red</hi> map</sub>"/&gt;</ph> here.'
    items = read_items(build_tmx({"en": segment, "de": "Siehe"}))
    assert items["source"].to_list() == ['See <img alt="a red map"/> here.']


def format_wmt_part(tag, attributes, *texts):
    segments = "".join(f'<seg id="{number}">{text}</seg>' for number, text in enumerate(texts, 1))
    return f"<{tag} {attributes}><p>{segments}</p></{tag}>"


def format_wmt_document(name, target_language, *sources):
    return (
        f'<doc id="{name}" origlang="de" domain="news">'
        + format_wmt_part("src", 'lang="de"', *sources)
        + format_wmt_part(
            "ref", f'lang="{target_language}" translator="A"', *(f"ref {source}" for source in sources)
        )
        + format_wmt_part(
            "hyp", f'lang="{target_language}" system="New"', *(f"new {source}" for source in sources)
        )
        + format_wmt_part("hyp", f'language="{target_language}" system="Old"', f"old {sources[0]}")
        + "</doc>"
    )


def test_wmt_test_set_is_numbered_like_its_unwrapped_lines():
    documents = format_wmt_document("a", "en", "eins", "zwei") + format_wmt_document("b", "en", "drei")
    file = build_file(f'<dataset id="t"><collection id="general">{documents}</collection></dataset>')
    items = read_items(file).sort("segment", "system")
    assert items.select("item", "document", "translation", "reference").rows() == [
        ("New:1", "a", "new eins", "ref eins"),
        ("Old:1", "a", "old eins", "ref eins"),
        ("New:2", "a", "new zwei", "ref zwei"),
        ("Old:2", "a", "", "ref zwei"),
        ("New:3", "b", "new drei", "ref drei"),
        ("Old:3", "b", "old drei", "ref drei"),
    ]
    assert read_study_settings(file)["pair"] == "de:en"


def test_multi_pair_wmt_test_set_requires_pair_selection():
    file = build_file(
        f"<dataset>{format_wmt_document('a', 'en', 'eins')}{format_wmt_document('b', 'fr', 'zwei')}</dataset>"
    )
    with pytest.raises(InputError, match="the languages de, en, fr"):
        read_items(file)
    assert set(read_items(file, columns={"translation": "fr"})["source"]) == {"zwei"}


CATALOG = """# A comment
msgid ""
msgstr ""
"Language: pt_BR\\n"
"Content-Type: text/plain; charset=ISO-8859-1\\n"

#. A button
msgctxt "menu"
msgid ""
"Open "
"\\"%s\\""
msgstr "Abrir \\"%s\\""

msgid "%d action"
msgid_plural "%d actions"
msgstr[0] "%d ação"
msgstr[1] "%d ações"

#, fuzzy
msgid "Close"
msgstr "Perto"

msgid "Quit"
msgstr ""

#~ msgid "Old"
#~ msgstr "Velho"
"""


@pytest.mark.parametrize(("encoding", "newline"), [("latin-1", "\n"), ("utf-8-sig", "\r\n"), ("utf-8", "\r")])
def test_po_entries_are_read_as_items(encoding, newline):
    items = read_items(build_file(CATALOG.replace("\n", newline), encoding))
    assert items.select("segment", "source", "translation", "note").rows() == [
        ("1", 'Open "%s"', 'Abrir "%s"', "menu\nA button"),
        ("2:0", "%d action", "%d ação", None),
        ("2:1", "%d actions", "%d ações", None),
    ]


def test_po_header_sets_language_pair():
    settings = read_study_settings(build_file(CATALOG))
    assert settings["pair"] == "en:pt-br"


def test_po_reader_warns_about_skipped_entries():
    settings = read_study_settings(build_file(CATALOG))
    assert ["fuzzy" in warning for warning in settings["notes"] if "left out" in warning] == [True, False]


def test_malformed_po_is_rejected_with_its_line():
    with pytest.raises(InputError, match=r"not a valid PO file.*line 4"):
        read_items(build_file('msgid "a"\nmsgstr "b"\n\nstray\n'))


def test_po_file_is_rejected_as_ratings():
    with pytest.raises(InputError, match="holds translations to rate"):
        read_ratings(build_file(CATALOG))
