"""Reading glossaries from tables and TBX."""

import pytest
from helpers.studies import build_text_upload

from adequa.errors import InputError, LimitError
from adequa.formats import glossary
from adequa.formats.glossary import Term, read_glossary

TBX_2008 = """<?xml version="1.0"?><!DOCTYPE martif SYSTEM "TBXcoreStructV02.dtd">
<martif type="TBX" xml:lang="en"><text><body><termEntry><descrip type="subjectField">IT</descrip>
<descripGrp><descrip type="definition">A copy.</descrip></descripGrp>
<langSet xml:lang="en-US"><tig><term>backup</term></tig></langSet>
<langSet xml:lang="fr"><tig><term>sauvegarde</term></tig></langSet>
<langSet xml:lang="de-DE"><ntig><termGrp><term>Sicherung</term></termGrp></ntig>
<tig><term>Backup</term><termNote type="administrativeStatus">deprecatedTerm-admn-sts</termNote></tig>
</langSet></termEntry></body></text></martif>"""
TBX_3 = """<tbx xmlns="urn:iso:std:iso:30042:ed-2" type="TBX-Basic"><text><body><conceptEntry id="1">
<langSec xml:lang="en"><descrip type="definition">A copy.</descrip>
<termSec><term>backup</term></termSec></langSec>
<langSec xml:lang="de"><termSec><term>Sicherung</term></termSec></langSec></conceptEntry>
</body></text></tbx>"""


def read_terms(text, languages=("en", "de")):
    return read_glossary(build_text_upload(text, name="terms"), languages)


@pytest.mark.parametrize(
    "text",
    [
        TBX_2008,
        TBX_3,
        "source,target,note\nbackup,Sicherung,A copy.\nbackup,Sicherung,A copy.",
        "Product terms\n\nDeutsch;French;English;Definition\n Sicherung ;sauvegarde;backup;A copy.",
        "Term [en-US],Term [de-DE],Notes,Status\nbackup,Sicherung,A copy.,approved\n"
        "backup,Backup,,Deprecated",
        "en,de,de comment,note,forbidden\nbackup,Sicherung,x,A copy.,false\nbackup,Backup,,,true",
    ],
    ids=["tbx-2008", "tbx-3", "roles", "language-names", "status", "forbidden"],
)
def test_every_layout_gives_the_approved_term(text):
    assert read_terms(text) == ([Term("backup", "Sicherung", "A copy.")], [])


def test_regional_column_is_selected_by_the_study_language():
    assert read_terms("en,pt-PT,pt-BR\nfile,ficheiro,arquivo", ("en", "pt-BR"))[0] == [
        Term("file", "arquivo")
    ]


@pytest.mark.parametrize("header", ["ID,source,target", "ID,English,Indonesian"])
def test_row_numbers_are_not_taken_for_indonesian(header):
    assert read_terms(f"{header}\n1,file,berkas", ("en", "id"))[0] == [Term("file", "berkas")]


def test_term_without_translation_is_reported():
    _, [warning] = read_terms("source,target\nbackup,Sicherung\ncloud,")
    assert "no approved translation: 'cloud'" in warning


@pytest.mark.parametrize(
    ("text", "languages", "message"),
    [
        ("backup,Sicherung\nfile,Datei", ("en", "de"), "needs a header row"),
        ("en,pt-PT,pt-BR\nfile,ficheiro,arquivo", ("en", "pt"), "could each hold"),
        ("en,de-CH\nstreet,Strasse", ("en", "ja"), "needs a header row"),
        ("Term [fr],Term [de]\nrue,Straße", ("en", "de"), "needs a header row"),
        ("source,target\nbackup,", ("en", "de"), "no term with an approved translation"),
        (TBX_3, ("en", "ja"), "has the languages de, en"),
        (TBX_3[:-6], ("en", "de"), "not valid XML"),
        ('<!DOCTYPE tbx [<!ENTITY a "b">]>' + TBX_3, ("en", "de"), "defines entities"),
        ('<?xml version="1.0"?><tmx/>', ("en", "de"), "without TBX term entries"),
    ],
)
def test_unusable_glossary_is_rejected_with_its_cause(text, languages, message):
    with pytest.raises(InputError, match=message):
        read_terms(text, languages)


def test_too_many_terms_are_rejected(monkeypatch):
    monkeypatch.setattr(glossary, "MAX_GLOSSARY_TERMS", 1)
    with pytest.raises(LimitError, match="has 2 terms"):
        read_terms("source,target\nbackup,Sicherung\nfile,Datei")
