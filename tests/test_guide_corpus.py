"""Runs docs/guides/corpus.md as a spreadsheet user would."""

import random
from xml.etree import ElementTree

import openpyxl
from helpers.guides import Guide, read_code_blocks

WORDS = ("red", "old", "small", "quiet", "wooden", "empty", "northern", "narrow", "heavy", "famous")
GUESSES = {"ana": "The train was late.", "ben": "It left the village behind time.", "cy": "Another delay!"}
SENTENCES, AMBIGUOUS_SEGMENTS = 203, ("1", "2", "3")


def write_translations(path):
    """Write a workbook with three translators who mostly agree and one who copies the source."""
    workbook, rng = openpyxl.Workbook(), random.Random(0)
    workbook.active.append(["Spanish", "Worker", "English"])
    for n in range(1, SENTENCES + 1):
        source = f"El tren número {n} salió tarde de la estación del pueblo."
        for translator in GUESSES:
            text = f"Train {n} left the {rng.choice(WORDS)} station of the {rng.choice(WORDS)} town late."
            workbook.active.append(
                [source, translator, GUESSES[translator] if str(n) in AMBIGUOUS_SEGMENTS else text]
            )
        workbook.active.append([source, "dan", source])
    workbook.save(path)


def edit_workbook(path, change):
    """Update each row with the cells that `change` returns, and return the original rows."""
    workbook = openpyxl.load_workbook(path)
    header, *lines = workbook.active.iter_rows()
    rows = []
    for line in lines:
        cells = {name.value: cell for name, cell in zip(header, line, strict=True)}
        rows.append({name: cell.value for name, cell in cells.items()})
        for name, value in change(len(rows), rows[-1]).items():
            cells[name].value = value
    workbook.save(path)
    return rows


def test_corpus_guide_runs_end_to_end(tmp_path):
    write_translations(tmp_path / "crowd.xlsx")
    guide = Guide("corpus", tmp_path)

    assert "1 person needs review" in guide.run_command("audit")
    assert "copies the source" in (tmp_path / "audit.html").read_text()
    participants = edit_workbook(
        tmp_path / "translators.xlsx", lambda _, row: {"decision": row["decision"].replace("review", "drop")}
    )
    assert {row["translator"]: (row["decision"], row["usable"]) for row in participants} == {
        **dict.fromkeys(
            ("ana", "ben", "cy"), ("keep", SENTENCES - len(AMBIGUOUS_SEGMENTS))
        ),  # The same guess for all three sentences.
        "dan": ("review", 0),
    }

    assert "Without the work of dan." in guide.run_command("consensus")
    sheet = edit_workbook(
        tmp_path / "review.xlsx",
        lambda index, row: {"text": f"Fixed {row['segment']}."} if index <= 8 else {"reviewed": "yes"},
    )
    assert sorted(row["segment"] for row in sheet[:3]) == list(AMBIGUOUS_SEGMENTS)
    assert [row["reason"] for row in sheet[3:]] == [f"random spot check {n + 1} of 50" for n in range(50)]

    output = guide.run_command("consensus")
    assert "none needs review" in output
    assert " ".join(read_code_blocks("corpus", "text")[0].split()) in output
    units = ElementTree.parse(tmp_path / "corpus.tmx").iter("tu")
    corpus = {unit.get("tuid"): [side.text for side in unit.iter("seg")] for unit in units}
    assert len(corpus) == SENTENCES
    for index, row in enumerate(sheet):
        assert corpus[row["segment"]] == [
            row["source"],
            f"Fixed {row['segment']}." if index < 8 else row["text"],
        ]
    assert not guide.pending_commands
