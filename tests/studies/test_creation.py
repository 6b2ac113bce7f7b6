import pytest
from helpers.studies import Rater, build_sample_inputs, build_text_upload, make_study

from adequa.errors import ConflictError, InputError
from adequa.formats.tables.source import Upload
from adequa.reports.rating import reporter
from adequa.studies import management
from adequa.studies.definition import build_definition
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.study import AddItemsResult, list_studies_by_owner


def load_items(store, study):
    with store.read() as connection:
        return read_ratings(connection, study).items


def build_table_inputs(text, name="items.csv"):
    return InputFiles(Upload(name, text.encode()))


def test_near_duplicate_document_names_give_a_warning():
    rows = "document,source,A,B\nferry,uno,one,a\nFerry,dos,two,b\n"
    [warning] = build_definition(build_table_inputs(rows), {"pair": "es-en", "screening": False}).warnings
    assert warning.startswith("The documents 'Ferry' and 'ferry' are counted apart.")


def test_identical_outputs_share_ratings(store, server):
    systems = {
        "A": build_text_upload("café", "two"),
        "B": build_text_upload("cafe\u0301 ", "deux"),
        "C": build_text_upload("two", "two"),
    }
    study = make_study(store, InputFiles(source=build_text_upload("uno", "dos"), systems=systems))
    rater = Rater(server, study.link).join()
    assert len(rater.items) == 4
    rater.rate_all_tasks(lambda item: 5 if item["translation"] == "café" else 2)
    items = reporter.compute_rating_results(store, study, method="mean").analysis.criteria["adequacy"].items
    assert dict(items.select("item", "score").rows()) == {
        "A:1": 5,
        "B:1": 5,
        "C:1": 2,
        "A:2": 2,
        "B:2": 2,
        "C:2": 2,
    }


def test_every_rating_of_item_is_counted(store, server):
    slider = {"name": "score", "title": "Quality", "question": "How good?", "low": 0, "high": 100}
    study = make_study(store, build_sample_inputs(1), criteria=[slider])
    for a, b in ((90, 40), (90, 40), (10, 50)):
        Rater(server, study.link).join().rate_all_tasks(
            lambda item, a=a, b=b: a if "version 0" in item["translation"] else b
        )
    systems = reporter.compute_rating_results(store, study, method="mean").analysis.criteria["score"].systems
    assert systems["score"].round(1).to_list() == [63.3, 43.3]


def test_unusual_system_names_are_preserved(store):
    names = ["base+ft", "2024", "007", "NA", "a,b"]
    assert load_items(store, make_study(store, build_sample_inputs(1, names)))["system"].to_list() == names


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"protocol": "adequcy"}, "Did you mean 'adequacy'"),
        ({"task_sise": 5}, "Did you mean 'task_size'"),
        ({"criteria": ["style"]}, "no criterion 'style'"),
        ({"ratings_per_item": 0}, "ratings_per_item"),
        ({"pair": "chinese"}, "not a language pair"),
        ({"closes": "2001-01-01"}, "in the past"),
        ({"kind": "poll"}, "no kind of study"),
        ({"pair": "zu-xh", "screening": True}, "No screening test"),
        ({"survey": [{"name": "age"}]}, "needs a label"),
        ({"criteria": [{"name": "x", "title": "X", "question": "?", "low": 5, "high": 1}]}, "less than"),
    ],
)
def test_invalid_setting_aborts_creation(store, settings, message):
    with pytest.raises(InputError, match=message):
        make_study(store, **settings)
    assert list_studies_by_owner(store, None) == []


def test_duplicate_ids_are_rejected(store):
    with pytest.raises(InputError, match="line"):
        make_study(store, build_table_inputs("item,source,translation\n1,uno,one\n1,dos,two\n"))


def test_error_after_the_study_row_is_written_leaves_no_study(store):
    with pytest.raises(InputError, match="at least two"):
        make_study(store, build_sample_inputs(3, ["A"]), aim="ranking")
    assert list_studies_by_owner(store, None) == []


def test_pound_sign_sets_the_currency(store):
    assert make_study(store, reward="£0.70").spec.currency == "GBP"
    with pytest.raises(InputError, match="must agree"):
        make_study(store, name="other", reward="£0.70", currency="USD")


def test_duplicate_study_name_is_rejected(store):
    make_study(store)
    with pytest.raises(ConflictError, match="already"):
        make_study(store)


def test_study_file_with_bom_resolves_relative_paths(tmp_path):
    (tmp_path / "src.txt").write_text("uno\ndos\n", encoding="utf-16")
    (tmp_path / "a.txt").write_text("one\ntwo\n", encoding="utf-8-sig")
    study_file = """
        pair = "es-en"
        source = "src.txt"
        criteria = ["fluency"]
        task_size = 4
        closes = 2999-12-31
        [systems]
        "base+ft" = "a.txt"
        [[screening]]
        sentence = "Tengo hambre."
        options = ["I am hungry.", "I am cold."]
        answer = "I am hungry."
    """
    (tmp_path / "study.toml").write_text(study_file, encoding="utf-8-sig")
    definition = build_definition(InputFiles(tmp_path / "study.toml"), {"task_size": 7})
    assert definition.items.select("item", "source", "translation").rows() == [
        ("base+ft:1", "uno", "one"),
        ("base+ft:2", "dos", "two"),
    ]
    assert ([c.name for c in definition.spec.criteria], definition.spec.task_size) == (["fluency"], 7)
    assert definition.spec.closes.isoformat() == "2999-12-31T23:59:59+00:00"
    assert [question.options[question.correct] for question in definition.questions] == ["I am hungry."]


def test_uploaded_study_file_cannot_reference_server_paths(tmp_path):
    (tmp_path / "private.csv").write_text("source,translation\nuno,one\n")
    with pytest.raises(InputError, match="Upload that file"):
        build_definition(build_table_inputs(f"items = '{tmp_path / 'private.csv'}'", "study.toml"), {})


def test_text_direction_defaults_to_majority_script(store, server):
    definition = build_definition(
        build_table_inputs("source,translation\nThe phone is new,iPhone هاتف جديد جدا\n"), {}
    )
    assert "no language pair" in definition.warnings[0]
    study = make_study(
        store, build_table_inputs("source,translation\nThe phone is new,iPhone هاتف جديد جدا\n"), pair=None
    )
    displayed = Rater(server, study.link).fetch_state()["study"]
    assert (displayed["source"]["direction"], displayed["target"]["direction"]) == ("ltr", "rtl")


class TestAdding:
    def test_new_system_reuses_stored_segments(self, store):
        study = make_study(store, build_sample_inputs(2))
        additional = InputFiles(
            source=build_text_upload("Frase 1.", "Frase 2."),
            systems={"C": build_text_upload("Sentence 1, version 0.", "New")},
        )
        assert management.add_study_items(store, study, additional) == AddItemsResult(
            items=2, identical=1, already_there=0
        )
        assert load_items(store, study).tail(2).select("item", "output").rows() == [
            ("C:1", "A:1"),
            ("C:2", "C:2"),
        ]

    def test_new_lines_get_new_segments(self, store):
        study = make_study(store, build_sample_inputs(2, ["A"]))
        management.add_study_items(store, study, build_sample_inputs(2, ["A"], first=3))
        assert load_items(store, study).select("item", "source").rows() == [
            (f"A:{n}", f"Frase {n}.") for n in (1, 2, 3, 4)
        ]

    def test_extended_files_add_only_new_items(self, store):
        study = make_study(store, build_sample_inputs(2))
        assert management.add_study_items(store, study, build_sample_inputs(3)) == AddItemsResult(
            items=2, identical=0, already_there=4
        )

    def test_changed_output_under_the_old_name_is_rejected_entirely(self, store):
        study = make_study(store, build_sample_inputs(1, ["A"]))
        changed = InputFiles(
            source=build_text_upload("Frase 1.", "Frase 2."),
            systems={"A": build_text_upload("Changed", "New")},
        )
        with pytest.raises(InputError, match="new system name"):
            management.add_study_items(store, study, changed)
        assert load_items(store, study).height == 1

    def test_explicit_segment_id_cannot_change_its_source(self, store):
        study = make_study(store, build_table_inputs("segment,system,source,translation\ns1,A,uno,one\n"))
        with pytest.raises(InputError, match="another source"):
            management.add_study_items(
                store, study, build_table_inputs("segment,system,source,translation\ns1,B,dos,two\n")
            )
