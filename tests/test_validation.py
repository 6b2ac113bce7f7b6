"""Invalid settings and requests are described in sentences, and never in pydantic's own words."""

import pytest
from helpers.studies import Rater, build_sample_inputs, make_study

from adequa.errors import InputError


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"task_size": 500}, "`task_size` must be at most 200, but is 500."),
        ({"task_size": "ten"}, "`task_size` must be a whole number, but is 'ten'."),
        ({"lease_minutes": 0}, "`lease_minutes` must be more than 0, but is 0."),
        ({"fee_rate": "nan"}, "`fee_rate` must be a number, but is 'nan'."),
        ({"open_link": "maybe"}, "`open_link` must be true or false, but is 'maybe'."),
        ({"currency": "EUR"}, "`currency` must be 'USD' or 'GBP', but is 'EUR'."),
        ({"title": "x" * 201}, "`title` must have at most 200 characters, but has 201."),
        ({"indicators": []}, "`indicators` must not be empty."),
        ({"indicators": "Grammar"}, "`indicators` must be a list, but is 'Grammar'."),
        ({"indicators": [{"category": "Style"}]}, "In entry 1 of `indicators`, `name` is missing."),
        (
            {"indicators": [{"name": "Grammar", "weight": 2}]},
            "In entry 1 of `indicators`, `weight` is not a known key.",
        ),
        ({"levels": ["Good", "Bad"]}, "`levels` must have at least 5 entries, but has 2."),
        ({"task_sise": 3}, "There is no setting 'task_sise'. Did you mean 'task_size'?"),
        (
            {"id_parameter": "worker id"},
            "`id_parameter` must be 1 to 64 letters (A to Z), digits, dots, hyphens or underscores, "
            "but is 'worker id'.",
        ),
        (
            {"closes": "31.12.2030"},
            "`closes` must be a date such as 2030-12-31, or a time such as 2030-12-31T18:00, "
            "but is '31.12.2030'.",
        ),
    ],
)
def test_invalid_setting_is_described_in_a_sentence(store, settings, expected):
    kind = "questionnaire" if settings.keys() & {"indicators", "levels"} else "rating"
    with pytest.raises(InputError) as raised:
        make_study(store, build_sample_inputs(1), kind=kind, **settings)
    assert str(raised.value) == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('{"answers": [{"id": "0"}]}', "In entry 1 of `answers`, `value` is missing."),
        ("[]", "The request must be a table of keys and values."),
        ('{"answers": ', "The request is not valid JSON."),
    ],
)
def test_invalid_request_is_described_in_a_sentence(store, server, content, expected):
    rater = Rater(server, make_study(store).link).join()
    response = rater.client.post(
        rater.task_path, content=content, headers={"content-type": "application/json"}
    )
    assert (response.status_code, response.json()["error"]) == (400, expected)
