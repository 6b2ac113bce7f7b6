import os
import subprocess
import sys

import pytest
from helpers.cli_runner import run_cli

import adequa
from adequa.errors import InputError

RATINGS = "rater,system,segment,score\nann,Tür,1,5\nann,Tür,2,4\nann,Gate,1,2\nann,Gate,2,1\n"


@pytest.fixture
def dos_ratings(tmp_path):
    """Code page 850 is never detected."""
    (path := tmp_path / "ratings.csv").write_bytes(RATINGS.encode("cp850"))
    return path


def test_analyze_reads_the_named_encoding(dos_ratings):
    assert "Tür" in run_cli("analyze --method mean --encoding cp850", dos_ratings)


def test_library_reads_the_named_encoding(dos_ratings):
    result = adequa.analyze(dos_ratings, method="mean", encoding="cp850")
    assert result.systems["system"].to_list() == ["Tür", "Gate"]


def test_unknown_encoding_is_rejected(dos_ratings):
    with pytest.raises(InputError, match="'klingon' is not a known encoding"):
        run_cli("analyze --encoding klingon", dos_ratings)


def test_byte_order_mark_overrides_encoding_option(tmp_path):
    (path := tmp_path / "ratings.csv").write_text(RATINGS, "utf-8-sig")
    assert "Tür" in run_cli("analyze --method mean --encoding cp850", path)


def test_new_applies_the_encoding_to_the_files_that_a_study_file_names(tmp_path):
    (tmp_path / "Tür.csv").write_bytes("source,translation\nDie Tür,The door\n".encode("cp850"))
    (tmp_path / "study.toml").write_text('pair = "de-en"\nitems = "Tür.csv"\n', "utf-8")
    run_cli("new doors --encoding cp850 --from", tmp_path / "study.toml")
    run_cli("export doors -o", tmp_path / "out.csv")
    assert "Die Tür" in (tmp_path / "out.csv").read_text("utf-8")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has an ASCII file system encoding")
def test_non_ascii_path_in_a_study_file_is_read_under_an_ascii_locale(tmp_path):
    directory = tmp_path / "été"
    directory.mkdir()
    (directory / "Übersetzung.csv").write_text("source,translation\nDie Tür,The door\n", "utf-8")
    (directory / "study.toml").write_text('pair = "de-en"\nitems = "Übersetzung.csv"\n', "utf-8")
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", "from adequa.cli import main; main()", "new", "doors", "--from"]
    result = subprocess.run([*command, directory / "study.toml"], env=environment, capture_output=True)
    assert result.returncode == 0, result.stderr
    run_cli("export doors -o", tmp_path / "out.csv")
    assert "Die Tür" in (tmp_path / "out.csv").read_text("utf-8")
