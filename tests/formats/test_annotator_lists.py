"""Lists of annotators as users save them."""

import pytest

from adequa.errors import InputError
from adequa.formats.annotators import AnnotatorEntry, read_annotators
from adequa.formats.tables.source import Upload


def read_list(text):
    return read_annotators(Upload("list.csv", text.encode()))[0]


@pytest.mark.parametrize(
    "text",
    [
        "name,quota,domains\nAna Ruiz,1200,news\n",
        '\ufeffAnnotator,Workload,Domain\r\n Ana Ruiz ,"1,200",news\r\n,,\r\n',
        "Team list;;\n\nName;Quota;Domains\nAna Ruiz;1.200;news\nTotal;1.200;\n",
        "First name\tLast name\tEmail\tQuota\tDomain\nAna\tRuiz\ta@example.org\t1200.0\tnews\n",
        "name,quota,domain\nAna Ruiz,1 200,\nana ruiz,,news\n",
    ],
)
def test_saved_forms_of_a_list_give_the_same_entry(text):
    assert read_list(text) == [AnnotatorEntry("Ana Ruiz", 1200, (), ("news",))]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,quota\nAna,0\n", "line 2: the quota 0 is not a whole number"),
        ("name,quota\nAna,12.5\n", "line 2: the quota 12.5 is not a whole number"),
        ("name,quota\nAna,50%\n", "line 2: the quota 50% is not a whole number"),
        ("name,quota\nAna,5\n,7\n", "line 3: the annotator's name is missing"),
        ("name,quota\nAna,5\nAna,7\n", "line 3: Ana has the quota 7 here and 5"),
        ("name,Quota (words)\nAna,5000\n", "names another unit"),
        ("who,quota\nAna,5\n", "has no 'name' column"),
    ],
)
def test_an_invalid_list_is_rejected_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        read_list(text)
