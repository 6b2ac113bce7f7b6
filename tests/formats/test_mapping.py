"""The shared mapping step: proposals, checks on the data, and the options that their errors name."""

import pickle
import shlex

import polars as pl
import pytest

from adequa.errors import format_flags
from adequa.formats.tables.columns import ITEM_COLUMNS
from adequa.formats.tables.mapping import (
    Interpretation,
    MappingError,
    check_columns_assigned,
    check_one_source,
    check_one_translation,
    propose_roles,
)
from adequa.formats.tables.reader import read_table


def build_proposal(cells, columns=None):
    return propose_roles(read_table(pl.DataFrame(cells)), ITEM_COLUMNS, columns, ["systems"])


def test_header_in_a_list_role_gets_no_other_role():
    proposal = build_proposal(
        {"Source": ["a"], "Reference": ["b"], "x, y": ["c"], "Notes": ["d"]}, {"systems": 'reference,"x, y"'}
    )
    assert proposal.roles == {"source": "Source"}
    assert proposal.lists == {"systems": ["Reference", "x, y"]}
    assert proposal.get_unassigned_headers() == ["Notes"]


def test_duplicate_item_error_names_distinguishing_column():
    proposal = build_proposal({"item": [*"1212"], "vendor": [*"AABB"], "mt": [*"wxyz"], "n": [*"1234"]})
    with pytest.raises(MappingError, match=r"row 2: item '1' has another translation .* row 0") as raised:
        check_one_translation(proposal, proposal.table.frame["item"], proposal.table.frame["mt"])
    assert [interpretation.columns for interpretation in raised.value.interpretations] == [
        {"system": "vendor"}
    ]


def test_sources_that_differ_only_in_whitespace_are_one_source():
    proposal = build_proposal({"segment": [*"1111"], "source": ["a b", " a  b", None, "c"]})
    with pytest.raises(MappingError, match="row 3"):
        check_one_source(proposal, proposal.table.frame["segment"], proposal.table.frame["source"])


def test_ignore_suggestion_preserves_already_ignored_columns():
    proposal = build_proposal({"source": ["a"], "Draft": ["b"], "Old": ["c"]}, {"ignore": "Old"})
    with pytest.raises(MappingError) as raised:
        check_columns_assigned(proposal, ["Draft", "Old"], "translations", [])
    assert raised.value.interpretations[-1].columns == {"ignore": "Old,Draft"}


@pytest.mark.parametrize("header", ["plain", "two words", 'a "b"', "$HOME", "it's", "Prüfer (1-5)"])
def test_formatted_arguments_are_shell_quoted(header):
    interpretation = Interpretation("", {"score": header}, {"lower_is_better": True})
    assert shlex.split(format_flags(interpretation.get_settings())) == [
        "--column",
        f"score={header}",
        "--lower-is-better",
    ]


def test_mapping_error_is_picklable():
    error = MappingError("Problem.", "x", [Interpretation("it is the score", {"score": "x"})])
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.interpretations) == (
        "Problem.\nIf it is the score, use: --column score=x",
        error.interpretations,
    )
