"""`new` and `add` with several tables, and with the options that a mapping error advises."""

import shlex

import pytest
from helpers.cli_runner import run_cli
from helpers.item_tables import WIDE, build_workbook

from adequa.errors import InputError
from adequa.studies.study import find_study

NEW_COMMAND = "new trial --pair de-en --no-screening"


def write_tables(directory, **frames):
    for name, frame in frames.items():
        frame.write_csv(directory / f"{name}.csv")
    return [directory / f"{name}.csv" for name in frames]


def test_item_commands_read_every_input_table(tmp_path, store):
    one, two, three, four = write_tables(
        tmp_path, one=WIDE[:1], two=WIDE[1:2], three=WIDE[2:].drop("C"), four=WIDE[2:]["source", "C"]
    )
    assert run_cli(f"{NEW_COMMAND} --json --from", one, "--from", two)["items"] == 6
    assert run_cli("add trial --json --from", three, four)["items"] == 3
    assert find_study(store, "trial").size == 9


def test_hidden_rows_are_read_with_a_warning(tmp_path, store):
    (file := tmp_path / "items.xlsx").write_bytes(build_workbook(WIDE, hidden_row=3).content)
    for result in (run_cli(f"{NEW_COMMAND} --json --from", file), run_cli("add trial --json --from", file)):
        assert any("hidden or filtered rows were read too (row 3)" in each for each in result["warnings"])
    assert find_study(store, "trial").size == 9


def test_study_file_can_list_several_tables(tmp_path, store):
    write_tables(tmp_path, one=WIDE[:2], two=WIDE[2:])
    (study_file := tmp_path / "study.toml").write_text('items = ["one.csv", "two.csv"]')
    assert run_cli(f"{NEW_COMMAND} --json --from", study_file)["items"] == 9
    with pytest.raises(InputError, match="List them under its key `items`"):
        run_cli(f"{NEW_COMMAND} --from", study_file, "--from", tmp_path / "one.csv")


def test_translation_study_deduplicates_sentences_across_tables(tmp_path, store):
    tables = write_tables(tmp_path, one=WIDE[:2].select("source"), two=WIDE[1:].select("source"))
    assert run_cli(f"{NEW_COMMAND} --kind translation --json --from", *tables)["items"] == 3


@pytest.mark.parametrize("is_study_file", [False, True])
def test_suggested_option_selects_described_interpretation(tmp_path, store, is_study_file):
    [file] = write_tables(tmp_path, items=WIDE.rename({"B": "tuned, with feedback", "C": "context"}))
    if is_study_file:
        (file := tmp_path / "study.toml").write_text('items = "items.csv"')
    with pytest.raises(InputError) as raised:
        run_cli(f"{NEW_COMMAND} --from", file)
    options = shlex.split(str(raised.value).splitlines()[1].partition("use: ")[2])
    assert "Systems: A, tuned, with feedback, context." in " ".join(
        run_cli(f"{NEW_COMMAND} --from", file, *options).split()
    )
