import json

import pytest
from helpers.studies import Rater, make_study, run_subprocess

from adequa.errors import InputError
from adequa.formats.external import read_study_settings
from adequa.formats.items.reader import read_items
from adequa.formats.ratings.reader import read_ratings
from adequa.formats.tables.source import Upload
from adequa.studies.input_files import InputFiles


def build_file(content, name="file.json", encoding="utf-8"):
    return Upload(name, (content if isinstance(content, str) else json.dumps(content)).encode(encoding))


def read_warnings(source):
    return "\n".join(read_study_settings(source)["notes"])


def build_segment(item_id, **fields):
    return {
        "item_id": item_id,
        "src": f"source {item_id}",
        "tgt": {"base+ft": "😀 bad end", "2024": "y"},
    } | fields


def build_campaign(data=None, **info):
    extras = {key: info.pop(key) for key in list(info) if key.startswith("data_")}
    info = {"protocol": "ESA", "assignment": "single-stream"} | info
    return build_file(
        {
            "campaign_id": "c",
            "info": info,
            "data": data or [[build_segment("a"), build_segment("b")]],
            **extras,
        }
    )


@pytest.mark.parametrize("shape", [lambda d: d, lambda d: [d, d], lambda d: {"ann": d, "bo": d}])
def test_campaign_translations_are_deduplicated(shape):
    items = read_items(
        build_campaign(shape([[build_segment("a"), build_segment("b")], [build_segment("c")]]))
    )
    assert items.select("item", "document").rows() == [
        *(("base+ft:a", "a"), ("2024:a", "a"), ("base+ft:b", "a"), ("2024:b", "a")),
        *(("base+ft:c", None), ("2024:c", None)),
    ]


def test_whole_campaign_becomes_a_study(store):
    lesson = {
        "src": "The fox.",
        "tgt": {"m": "Der Hund."},
        "instructions": "Mark the <b>animal</b>.",
        "validation": {
            "m": {
                "warning": "A dog is no fox.",
                "score": [0, 40],
                "error_spans": [{"start_i": [3, 4], "end_i": 7}],
            }
        },
    }
    marked = build_segment(
        "a", ref="r", error_spans={"base+ft": [{"start_i": 3, "end_i": 5, "severity": "minor"}]}
    )
    source = build_campaign(
        [[marked], [build_segment("check", ref="r", validation={"2024": {"score": [0, 10]}})]],
        protocol="MQM",
        instructions="Be fair.<br>Tom &amp; Jerry",
        mqm_categories={"": [], "Sound": ["", "Noise"], "Other": []},
        mqm_severities=["Minor", "Blocker"],
        word_level=False,
        show_alignment=True,
        data_welcome=[[{"text": "Your age?", "form": "number"}], [lesson | {"ref": "Der Fuchs."}]],
    )
    spec = make_study(store, InputFiles(source)).spec
    assert (spec.protocol, spec.side_by_side, spec.against, spec.snap) == ("mqm", 2, "both", "character")
    assert [criterion.name for criterion in spec.criteria] == ["mqm", "score"]
    assert (spec.categories, spec.severities) == (("Sound/Noise", "Other"), ("minor", "blocker"))
    assert spec.instructions == "Be fair.\nTom & Jerry"
    assert [question.label for question in spec.survey] == ["Your age?"]
    assert spec.checks.degraded
    (lesson_item,) = spec.tutorial
    assert (lesson_item.hint, lesson_item.feedback) == ("Mark the animal.", "A dog is no fox.")
    assert lesson_item.translations[0].scores == {"score": (0, 40)}
    assert lesson_item.translations[0].errors[0].text == " Hund"
    items = read_items(source)
    assert items["item"].to_list() == ["base+ft:a", "2024:a", "base+ft:check"]
    assert json.loads(items["spans"][0]) == [{"start": 2, "end": 5, "severity": "minor", "category": None}]
    assert "no counterpart: show_alignment" in read_warnings(source)
    assert "document 2: a translation with a validation rule is left out" in read_warnings(source)


def test_campaign_sliders_become_overridable_criteria(store):
    source = build_campaign(protocol="DA", sliders=[{"name": "Flow (0-5)", "min": 0, "max": 5, "step": 1}])
    (criterion,) = make_study(store, InputFiles(source)).spec.criteria
    assert (criterion.name, criterion.title, criterion.low, criterion.high) == (
        "flow 0-5",
        "Flow (0-5)",
        0,
        5,
    )
    spec = make_study(store, InputFiles(source), name="own", protocol="pairwise").spec
    assert [criterion.name for criterion in spec.criteria] == ["rank"]
    assert (
        make_study(
            store, InputFiles(build_campaign(protocol="DA", textfield="prefilled")), name="edit"
        ).spec.measure
        == "edit_rate"
    )


def join_campaign_with_text_field(store, server):
    source = build_campaign(
        [[build_segment("a", instructions="A <i>menu</i>."), build_segment("b")]], textfield="hidden"
    )
    return Rater(server, make_study(store, InputFiles(source)).link).join()


def test_campaign_text_field_enables_comments(store, server):
    rater = join_campaign_with_text_field(store, server)
    assert rater.state["study"]["comment_limit"]


def test_campaign_segment_instructions_are_preserved(store, server):
    rater = join_campaign_with_text_field(store, server)
    displayed = {item["source"]: item.get("instructions") for item in rater.items}
    assert displayed == {"source a": "A menu.", "source b": None}


def test_lesson_can_compare_two_scores(store, server):
    lesson = build_segment("t", validation={"2024": {"score_greaterthan": "base+ft"}})
    rater = Rater(
        server, make_study(store, InputFiles(build_campaign(protocol="DA", data_welcome=[[lesson]]))).link
    )
    for scores, failures in [((20, 21), []), ((20, 20), ["rank"]), ((90, 10), ["rank"])]:
        answers = [{"id": str(n), "value": {"scores": {"score": s}}} for n, s in enumerate(scores)]
        assert rater.post("tutorial/1", {"answers": answers})["misses"] == failures


def test_campaign_of_spans_alone_drops_a_lessons_expected_score(store):
    lesson = build_segment("t", validation={"2024": {"score": [0, 10], "score_greaterthan": "base+ft"}})
    source = build_campaign(sliders=[], data_welcome=[[lesson]])
    assert len(make_study(store, InputFiles(source)).spec.tutorial) == 1
    assert "expected scores that no slider asks for" in read_warnings(source)


def test_media_source_names_its_file():
    items = read_items(
        build_campaign([[build_segment("a", src='<audio controls src="assets/a.mp3">No sound</audio>')]])
    )
    assert items.select("source", "media").row(0) == ("assets/a.mp3", "assets/a.mp3")


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        (build_campaign(protocol="EAS"), "no protocol 'EAS'"),
        (
            build_campaign([[build_segment("a")], [build_segment("a", tgt={"2024": "z"})]]),
            "item '2024:a' has another translation .* on document 1",
        ),
        (
            build_campaign([[build_segment("a", error_spans={"2024": [{"start_i": 3, "end_i": 0}]})]]),
            "ends before it starts",
        ),
        (
            build_campaign([[build_segment("a", tgt="text")]]),
            r"document 1: this is not as Pearmut writes it\. .*`tgt`",
        ),
        (build_campaign([[build_segment("a", src="\ud83d")]]), "escape|not as Pearmut"),
        (build_file([json.loads(build_campaign().content)] * 2), "several campaigns"),
    ],
)
def test_invalid_campaign_is_rejected(source, problem):
    with pytest.raises(InputError, match=problem):
        read_items(source)


def test_campaign_file_is_rejected_as_ratings():
    with pytest.raises(InputError, match="adequa new NAME --from"):
        read_ratings(build_campaign())


@pytest.mark.parametrize(("name", "size"), [("three-raters", 10), ("two-sliders", 1), ("unicode-spans", 5)])
def test_sample_campaigns_have_the_items_of_their_annotations(data, store, name, size):
    source = data / f"pearmut/{name}.campaign.json"
    ratings = read_ratings(data / f"pearmut/{name}.annotations.jsonl")
    columns = ("item", "document", "source", "translation")
    assert sorted(read_items(source).select(columns).rows()) == sorted(ratings.items.select(columns).rows())
    assert ratings.items.height == size
    assert [criterion.name for criterion in make_study(store, InputFiles(source)).spec.criteria] == [
        *ratings.scales
    ]


def test_new_from_a_campaign_reports_what_it_omitted(tmp_path):
    (tmp_path / "c.json").write_bytes(b"\xef\xbb\xbf" + build_campaign(users=3).content)
    result = run_subprocess("new", "moved", "--from", tmp_path / "c.json", "--json")
    assert any("its users have no fixed tasks" in warning for warning in result["warnings"])


def build_batch(*tasks):
    header = {"sourceLanguage": "eng", "targetLanguage": "deu", "batchNo": 1}
    return build_file([{"task": header, "items": items} for items in tasks])


def build_batch_item(position, system, source, kind="TGT", **fields):
    texts = {"sourceText": source, "targetID": system, "targetText": f"{system} {source}"}
    return {"itemID": position, "itemType": kind, **texts, **fields}


def test_appraise_batch_with_segment_ids_is_read():
    source = build_batch(
        [build_batch_item(7, "A.1+B.2", "x"), build_batch_item(7, "A.1", "x", "BAD")],
        [build_batch_item(9, "A.1", "y")] * 2,
    )
    assert read_items(source)["item"].to_list() == ["A.1:7", "B.2:7", "A.1:9"]
    assert "task 1: its BAD, REF and CHK items" in read_warnings(source)


def test_appraise_batch_with_positions_is_read(store):
    marks = '[{"start_i": 0, "end_i": 0, "severity": "minor"}]'
    source = build_batch(
        [
            build_batch_item(1, "tutorial1", "t", documentID="ende-tutorial1", mqm={"tutorial": {}}),
            build_batch_item(2, "A", "x", documentID="d#A", mqm=marks),
            build_batch_item(3, "A", "y", documentID="d#A"),
            build_batch_item(4, "B", "x", documentID="d#B"),
            build_batch_item(5, "B", "y", documentID="d#B"),
        ]
    )
    items = read_items(source)
    assert items.select("item", "document").rows() == [(item, "d") for item in ("A:1", "A:2", "B:1", "B:2")]
    assert json.loads(items["spans"][0])[0]["end"] == 1
    spec = make_study(store, InputFiles(source), pair=None).spec
    assert (spec.protocol, spec.source_language, spec.target_language) == ("esa", "en", "de")


def test_pairwise_appraise_batch_is_read():
    targets = [{"targetID": name, "targetText": name.lower()} for name in "AB"]
    items = read_items(
        build_batch([{"itemID": 1, "itemType": "TGT", "segmentText": "x", "targets": targets}])
    )
    assert items.select("item", "translation").rows() == [("A:1", "a"), ("B:1", "b")]


def test_mqm_file_is_read_as_items():
    rows = ["system\tdoc\tseg_id\trater\tsource\ttarget\tcategory\tseverity"]
    rows += [f"A\td\t1\tr\ts\t{text}\tOther\tMinor" for text in ("<v>a</v> b", "a <v>b</v>")]
    source = build_file("\n".join(rows), "mqm.tsv")
    assert read_items(source).select("item", "translation").rows() == [("A:1", "a b")]
    assert read_study_settings(source)["protocol"] == "mqm"


XLIFF_1 = """<?xml version="1.0" encoding="UTF-16"?>
<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">
<file original="app" source-language="en-US" target-language="de" datatype="html"><body><group>
<trans-unit id="a"><source>Hi <g id="1">you</g> &amp; <x id="2" equiv-text="%s"/></source>
  <target>Grüß <bpt id="1">&lt;b></bpt>dich<ept id="1">&lt;/b></ept> &amp; <ph id="2">%s</ph></target>
  <note>Greeting</note></trans-unit>
<trans-unit id="b"><source>Untranslated</source></trans-unit>
<trans-unit id="c" translate="no"><source>OK</source><target>OK</target></trans-unit>
<trans-unit id="d"><source>One. Two.</source>
  <seg-source><mrk mtype="seg" mid="1">One.</mrk> <mrk mtype="seg" mid="2">Two.</mrk></seg-source>
  <target><mrk mtype="seg" mid="1">Eins.</mrk> <mrk mtype="seg" mid="2">Zwei<x id="3"/></mrk></target>
</trans-unit></group></body></file></xliff>"""
XLIFF_2 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.1" srcLang="en" trgLang="ja">
<file id="f"><unit id="u">
<segment><source>A <pc id="1">cat</pc>.</source><target><pc id="1">猫</pc>。</target>
</segment><ignorable><source> </source></ignorable>
<segment id="s2"><source>Of <ph id="2" disp="{name}"/></source><target><ph id="2"/>の<cp hex="00A0"/></target>
</segment></unit></file>
<file id="g"><unit id="v"><segment><source>B</source><target>ビー</target></segment></unit></file></xliff>"""
TMX = """<?xml version="1.0"?><!DOCTYPE tmx SYSTEM "tmx14.dtd">
<tmx version="1.4"><header srclang="EN"/><body>
<tu><tuv xml:lang="de"><seg><bpt i="1">{\\b </bpt>Haus<ept i="1">}</ept></seg></tuv>
<tuv xml:lang="en"><seg><hi>House</hi></seg></tuv>FRENCH</tu>
<tu><tuv xml:lang="en"><seg>Alone</seg></tuv></tu></body></tmx>"""


def test_xliff_1_is_read():
    source = build_file(XLIFF_1, "app.txt", "utf-16")
    items = read_items(source)
    assert items.select("item", "source", "translation").rows() == [
        ("a", "Hi you & %s", "Grüß dich & %s"),
        ("d:1", "One.", "Eins."),
        ("d:2", "Two.", "Zwei{3}"),
    ]
    assert items["note"][0] == "Greeting"
    assert read_study_settings(source)["pair"] == "en-US:de"
    assert "line 7: left out, as it has no translation" in read_warnings(source)
    assert "line 8: left out, as it is marked" in read_warnings(source)


def test_xliff_2_is_read():
    source = build_file(XLIFF_2, "app.xlf")
    assert read_items(source).select("item", "document", "source", "translation").rows() == [
        ("u:1", "f", "A cat.", "猫。"),
        ("u:s2", "f", "Of {name}", "{2}の\xa0"),
        ("v", "g", "B", "ビー"),
    ]
    assert read_study_settings(source)["pair"] == "en:ja"


def test_tmx_is_read_in_the_selected_languages():
    two = build_file(TMX.replace("FRENCH", ""), "memory.tmx")
    assert read_items(two).select("source", "translation").rows() == [("House", "Haus")]
    three = build_file(TMX.replace("FRENCH", '<tuv xml:lang="fr-FR"><seg>Maison</seg></tuv>'), "memory.tmx")
    with pytest.raises(InputError, match="the languages de, en, fr-fr"):
        read_items(three)
    assert read_items(three, columns={"translation": "fr-FR"})["translation"].to_list() == ["Maison"]
    assert read_study_settings(three, {"translation": "fr-FR"})["pair"] == "en:fr-fr"


def test_xml_external_entities_are_not_resolved(tmp_path):
    (tmp_path / "words.dtd").write_text('<!ENTITY word "expanded">')
    text = TMX.replace("FRENCH", "").replace("Haus", "&word;")
    outside = text.replace("tmx14.dtd", (tmp_path / "words.dtd").as_uri())
    assert read_items(build_file(outside))["translation"].to_list() == ["&word;"]
    with pytest.raises(InputError, match="defines entities"):
        read_items(build_file(text.replace('SYSTEM "tmx14.dtd"', '[<!ENTITY word "expanded">]')))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (XLIFF_2[:200], "line 3: this is not valid XML"),
        ('<?xml version="1.0"?><resources/>', "neither XLIFF nor TMX"),
        ('<xliff version="1.2"/>', "no row that can be used|lacks a part"),
        ("<tmx><body/></tmx>", "no row that can be used|lacks a part"),
    ],
)
def test_malformed_xml_is_rejected(text, problem):
    with pytest.raises(InputError, match=problem):
        read_items(build_file(text, "a.xml"))


def test_plain_table_has_no_settings():
    assert read_study_settings(build_file("source,translation\na,b", "items.csv")) == {}
