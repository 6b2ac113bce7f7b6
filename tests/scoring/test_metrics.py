"""The built-in metrics and plugins, through the command and the library."""

import json
import re
import unicodedata
from contextlib import chdir
from pathlib import Path

import polars as pl
import pytest
import sacrebleu
from helpers.cli_runner import run_cli

import adequa
from adequa.errors import InputError
from adequa.text import batches

SOURCE = ["The dog sleeps.", "It rains, as always.", "Good morning!"]
REFERENCE = ["Der Hund schläft.", "Es regnet, wie immer.", "Guten Morgen!"]
SYSTEMS = {
    "A": ["Der Hund schlief.", "Es regnet wie immer.", "Guten Morgen!"],
    "B": ["Die Katze isst.", "", "Guten Morgen!"],
}
FILE_OPTIONS = "--pair en-de --source source.txt --reference reference.txt --system A.txt B.txt"


@pytest.fixture(autouse=True)
def _text_files(tmp_path):
    for name, lines in {"source": SOURCE, "reference": REFERENCE, **SYSTEMS}.items():
        (tmp_path / f"{name}.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    with chdir(tmp_path):
        yield


def score_lists(scorer, **options):
    return adequa.score(
        scorer=scorer, **{"source": SOURCE, "systems": SYSTEMS, "reference": REFERENCE} | options
    )


def test_command_writes_the_scores_of_sacrebleu():
    run_cli(f"score {FILE_OPTIONS} --scorer chrf --scorer bleu -o metrics.csv")
    table = pl.read_csv("metrics.csv")
    assert table.columns == ["system", "segment", "chrf", "bleu"]
    assert table.rows() == [
        (
            name,
            number,
            sacrebleu.sentence_chrf(text, [gold]).score,
            sacrebleu.sentence_bleu(text, [gold]).score,
        )
        for name, lines in SYSTEMS.items()
        for number, (text, gold) in enumerate(zip(lines, REFERENCE, strict=True), 1)
    ]


def test_signature_is_that_of_sacrebleu():
    [summary] = run_cli(f"score {FILE_OPTIONS} --scorer chrf --json")["scorers"]
    expected = f"chrF2|nrefs:1|case:mixed|eff:yes|nc:6|nw:0|space:no|version:{sacrebleu.__version__}"
    assert summary["signature"] == expected


def test_chrf_matches_the_published_wmt23_scores(data):
    texts = data / "wmt23-metrics" / "en-de-texts"
    systems = {"ONLINE-B": texts / "systems" / "ONLINE-B.txt"}
    scores = score_lists(
        "chrf", source=texts / "source.en", reference=texts / "reference.de", systems=systems
    ).scores
    published = pl.read_csv(
        data / "wmt23-metrics" / "en-de.metrics.csv", schema_overrides={"segment": pl.String}
    )
    joined = scores.join(published, on=["system", "segment"])
    assert joined.height > 400
    assert (joined["chrf"] - joined["chrf_right"]).abs().median() < 1e-4


def test_parallel_scores_equal_serial_scores(monkeypatch):
    expected = score_lists("chrf").scores
    monkeypatch.setattr(batches, "BATCH_BYTES", 100)
    monkeypatch.setattr(batches, "MIN_PARALLEL_BYTES", 100)
    assert score_lists("chrf").scores.equals(expected)


@pytest.mark.parametrize(("language", "tokenizer"), [("zh-Hant", "zh"), ("ja", "char")])
def test_bleu_tokenizes_scripts_without_spaces(language, tokenizer):
    text, gold = "今天天氣很好", "今天天氣不好"
    result = score_lists("bleu", pair=f"en:{language}", source=["x"], systems={"A": [text]}, reference=[gold])
    assert result.scores["bleu"][0] == sacrebleu.sentence_bleu(text, [gold], tokenize=tokenizer).score > 0
    assert f"tok:{tokenizer}" in result.signature


def test_decomposed_segment_gets_the_score_of_the_composed_one():
    systems = SYSTEMS | {"NFD": [unicodedata.normalize("NFD", REFERENCE[0]), "Es gießt, wie üblich.", ""]}
    assert score_lists("chrf", systems=systems).scores["chrf"][-3] == 100


def test_blank_reference_gives_a_missing_score_and_a_warning():
    result = score_lists("chrf", reference=[REFERENCE[0], " ", REFERENCE[2]])
    assert result.scores["chrf"].is_null().to_list() == [False, True, False] * 2
    assert "chrf has no reference for 2 of 6 translations." in result.warnings


def test_agreement_ranks_the_outlier_last_without_a_reference():
    outputs = {"A": ["abcdef"], "B": ["ABC def."], "C": ["uvwxyz"], "D": [""]}
    result = adequa.score(source=["x"], systems=outputs, scorer="agreement")
    assert result.scores["agreement"].to_list() == pytest.approx([50, 50, 0, 0])


def test_system_means_cover_the_same_segments(judge):
    judge.rate = lambda item: "?" if item["translation"] == "" else 1 if "rains" in item["source"] else 5
    assert score_lists("judge").systems.rows() == [("A", 5), ("B", 5)]


def test_library_reads_a_frame_as_it_reads_lists():
    frame = pl.DataFrame({"source": SOURCE, "reference": REFERENCE, **SYSTEMS}).to_pandas()
    assert adequa.score(frame, scorer="chrf").scores.equals(score_lists("chrf").scores)


def test_written_file_is_accepted_by_a_new_study(store):
    run_cli(f"score {FILE_OPTIONS} --scorer chrf -o metrics.xlsx")
    result = run_cli(f"new news {FILE_OPTIONS} --no-screening --metrics metrics.xlsx --json")
    assert not [warning for warning in result["warnings"] if "chrf" in warning or "metrics" in warning]


def test_metrics_create_no_database(home):
    run_cli(f"score {FILE_OPTIONS} --scorer chrf")
    assert not home.exists()


def test_study_file_defines_the_question_and_spans_are_written(judge, tmp_path):
    (tmp_path / "study.toml").write_text(
        'protocol = "esa"\ninstructions = "Mind tense."\nsource = "source.txt"\nsystems = { A = "A.txt" }\n'
    )
    judge.rate = lambda item: {"errors": [{"quote": "e", "severity": "minor"}], "scores": {"score": 9}}
    run_cli("score --from study.toml --scorer judge --spans spans.csv")
    [span] = json.loads(pl.read_csv("spans.csv")["spans"][0])
    assert (span["start"], span["end"], span["severity"]) == (1, 2, "minor")
    assert "Mind tense." in judge.requests[0]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (FILE_OPTIONS, "Choose a scorer"),
        (f"{FILE_OPTIONS} --scorer chfr", "no scorer 'chfr'.*chrf, bleu, agreement, judge"),
        (f"{FILE_OPTIONS} --scorer judge -o out.pdf", r"out\.pdf"),
        (f"{FILE_OPTIONS} --scorer judge -o A.txt", "overwrite its own input"),
        (f"{FILE_OPTIONS} --scorer judge --spans spans.csv", "--protocol esa"),
        ("--source source.txt --system A.txt --scorer chrf", "with --reference"),
        ("--source source.txt --system A.txt --scorer agreement", "at least two systems"),
    ],
)
def test_invalid_options_are_rejected_before_any_call(judge, options, message):
    with pytest.raises(InputError, match=message):
        run_cli(f"score {options}")
    assert judge.requests == []


def test_listing_names_the_host_of_a_judge(judge):
    hosts = {row["name"]: row["host"] for row in run_cli("scorers --json")["scorers"]}
    assert hosts == dict.fromkeys(["chrf", "bleu", "agreement"]) | {
        "judge": judge.url.removeprefix("http://")
    }


PLUGIN_SOURCE = """
class Length:
    signature, needs_reference = "length|1", False

    def __init__(self, question):
        self.offset = len(question.target_language)

    def score(self, items):
        return [len(text) + self.offset if text else float("nan") for text in items["translation"]]


class Short(Length):
    def score(self, items):
        return [1]
"""


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    metadata_directory = tmp_path / "site" / "length_scorer-1.dist-info"
    metadata_directory.mkdir(parents=True)
    (metadata_directory / "METADATA").write_text("Name: length-scorer\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text(
        "[adequa.scorers]\nlength = length_scorer:Length\nshort = length_scorer:Short\nbroken = absent:X\n"
    )
    (tmp_path / "site" / "length_scorer.py").write_text(PLUGIN_SOURCE)
    monkeypatch.syspath_prepend(tmp_path / "site")


def test_plugin_is_found_by_its_entry_point(plugins):
    result = score_lists("length", pair="en-de")
    assert (result.scores["length"].to_list(), result.signature) == ([19, 22, 15, 17, None, 15], "length|1")


@pytest.mark.parametrize(
    ("name", "message"), [("short", "1 scores for 6 items"), ("broken", "cannot be loaded")]
)
def test_faulty_plugin_is_reported(plugins, name, message):
    with pytest.raises(InputError, match=message):
        score_lists(name)


def test_comet_plugin_of_the_manual_returns_a_score_for_each_row(monkeypatch):
    def run_fake_comet(command, **options):
        paths = {flag: command[command.index(flag) + 1] for flag in ("-t", "--to_json")}
        rows = [{"COMET": len(line)} for line in paths["-t"].read_text("utf-8").splitlines()]
        paths["--to_json"].write_text(json.dumps({str(paths["-t"]): rows}))

    manual = (Path(__file__).parents[2] / "docs" / "scorers.md").read_text(encoding="utf-8")
    namespace = {}
    exec(re.search(r"(?s)```python\n(import json.*?)```", manual)[1], namespace)
    monkeypatch.setattr("subprocess.run", run_fake_comet)
    items = pl.DataFrame(dict.fromkeys(["source", "translation", "reference"], ("a\nb", "", "ü")))
    assert namespace["Comet"](None).score(items) == [3, 0, 1]
