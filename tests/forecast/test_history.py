"""Reading files into the history, and forecasting from it by command."""

import sqlite3
from dataclasses import asdict

import pytest
from helpers.cli_runner import run_cli

from adequa.errors import InputError
from adequa.formats.external import mturk
from adequa.formats.history import HistoryOptions, read_history
from adequa.formats.tables.mapping import MappingError
from adequa.formats.tables.source import Upload

HEADER = (
    '"HITId","Reward","CreationTime","AssignmentId","WorkerId","AssignmentStatus","AcceptTime","SubmitTime",'
    '"WorkTimeInSeconds","Input.src","Input.trg","Answer.Q1","Answer.comments","Approve","Reject"'
)


def format_assignment(number, accept="01:00:00 PST", submit="01:10:00 PST", status="Approved", answer=None):
    ratings = "|".join(f"a_b_{item}_SYSTEM_{item}__{(item * 17 + number * 3) % 100}" for item in range(6))
    times = [f"Sun Nov 06 {time} 2016" for time in ("00:00:00 PDT", accept, submit)]
    cells = [
        "H",
        "$0.60",
        times[0],
        f"A{number}",
        f"SECRET{number}",
        status,
        *times[1:],
        "600",
        "'en'",
        "'es'",
    ]
    return ",".join(f'"{cell}"' for cell in [*cells, ratings if answer is None else answer, "{}"])


def build_file(*lines, name="past.csv"):
    return Upload(name, "\n".join(lines).encode())


def read_studies(*lines, **options):
    result = read_history(build_file(*lines), HistoryOptions(("en", "es"), **options))
    return list(result.studies.values()), "\n".join(result.problems)


FAULTY = (
    HEADER,
    format_assignment(1, accept="01:55:00 PDT", submit="01:05:00 PST"),
    format_assignment(2, answer=""),
    format_assignment(3)[:-1] + format_assignment(4),
    format_assignment(5, status="Rejected"),
    format_assignment(6, submit="soon"),
    format_assignment(5),
    format_assignment(7),
    format_assignment(8, submit="02:00:00 PST")[:-1],
)


def test_batch_import_skips_invalid_rows_with_warnings():
    (study,), problems = read_studies(*FAULTY)
    # Midnight in summer time is three hours before 02:00 in winter time.
    assert (study.timing.tasks, study.timing.hours, study.timing.task_size) == (4, 3, 6)
    assert study.timing.reward_hours == pytest.approx(0.05)
    assert asdict(study.poor) == {"count": 1, "out_of": 4}
    assert study.noise.items == 6
    for expected in (
        "line 3: left out, as its answers are empty",
        "line 4: left out, as it has more cells",
        "line 6: left out, as its times are missing",
        "line 7: left out, as it repeats an assignment",
        "line 9: the last quote is not closed",
    ):
        assert expected in problems


def test_ratings_of_a_batch_can_be_read():
    ratings = mturk.unpack_ratings(mturk.read_batch(build_file(HEADER, format_assignment(1))).table)
    assert ratings.row(1) == (2, "SECRET1", "a_b", "1", "SYSTEM", 20)


def test_unclosed_quote_loses_only_the_rows_that_it_joins():
    result = mturk.read_batch(
        build_file(
            HEADER,
            format_assignment(1)[:-1],
            format_assignment(2),
            format_assignment(3),
            format_assignment(4),
        )
    )
    assert result.table.frame["AssignmentId"].to_list() == ["A3", "A4"]
    assert "lines 2-3: left out" in result.problems[0]


def read_prolific_export():
    rows = [
        f"s{n},p{n},{status},2024-10-25T12:0{n}:00.000000Z,{end and f'2024-10-25T{end}:00Z'},{seconds},33"
        for n, (status, end, seconds) in enumerate(
            [
                ("APPROVED", "12:10", 600),
                ("AWAITING REVIEW", "12:20", 1140),
                ("REJECTED", "14:00", 7080),
                ("SCREENED OUT", "12:04", 60),
                ("RETURNED", "", ""),
                ("TIMED-OUT", "", ""),
            ]
        )
    ]
    header = "Submission id,Participant id,Status,Started at,Completed at,Time taken,Age"
    (study,), problems = read_studies(header, *rows, task_size=20, reward=4.5, currency="GBP")
    return problems, study


def test_prolific_export_yields_task_timing():
    _, study = read_prolific_export()
    assert (study.source, study.timing.tasks, study.timing.hours) == ("Prolific", 3, 2)
    assert (study.timing.task_seconds, study.timing.reward_hours) == (1140, 0.5)


def test_prolific_export_yields_loss_rates():
    _, study = read_prolific_export()
    assert (study.poor.count, study.poor.out_of) == (1, 3)
    assert (study.screened_out.count, study.screened_out.out_of) == (1, 4)


def test_prolific_import_reports_unfinished_submissions():
    problems, _ = read_prolific_export()
    assert "lines 6, 7: left out, as the work was not finished" in problems


@pytest.mark.parametrize("day", ["2022-09-{}", "{}/09/2022", "9/{}/2022", "{}.09.2022", "{}\u00a0Sep 2022"])
def test_task_times_are_grouped_into_batches(day):
    rows = [
        f"w{hour},{source},es,{day.format(date)} 0{hour}:00,{day.format(date)} 0{hour}:30,{qc}"
        for source, date in (("en", 26), ("en", 28), ("de", 26))
        for hour, qc in ((1, "bad"), (2, "good"), (3, "good"))
    ]
    studies, problems = read_studies("worker,src,trg,accept_time,submit_time,qc", *rows)
    assert [(past_study.timing.hours, past_study.poor.count) for past_study in studies] == [
        (2.5, 1),
        (2.5, 1),
    ]
    assert "3 rows of other pairs (de-es)" in problems
    assert "--task-size" in problems


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (
            ["start,end", *[f"01/02/2022 0{n}:00,01/02/2022 0{n}:30" for n in range(3)]],
            "day or the month first",
        ),
        (["src,trg,start,end", "de,en,2022-02-01 01:00,2022-02-01 02:00"], "holds de-en, not en-es"),
        (
            ["item,rater,score", *[f"{n},a,{n % 5 + 1}" for n in range(30)]],
            "too few items with a second rater",
        ),
        (
            ["item,rater,criterion,score", *[f"{n // 3},r{n % 3},mqm,-{n % 7}" for n in range(30)]],
            "holds MQM",
        ),
        (["name,age", "a,3"], "no 'score' column"),
    ],
)
def test_file_without_timing_or_ratings_is_rejected(lines, message):
    with pytest.raises(InputError, match=message):
        read_studies(*lines)


def test_suggested_mapping_reads_pilot_with_rater_columns():
    lines = ["item,Ida,Jon", *(f"{n},{n % 5 + 1},{min(n % 5 + 1 + n % 3 // 2, 5)}" for n in range(60))]
    file = Upload("past.csv", "\n".join(lines).encode())
    with pytest.raises(MappingError) as raised:
        read_history(file, HistoryOptions(("en", "es")))
    assert "--criterion" not in str(raised.value)
    [interpretation] = [
        candidate for candidate in raised.value.interpretations if "raters" in candidate.columns
    ]
    [study] = read_history(
        file, HistoryOptions(("en", "es"), columns=interpretation.columns)
    ).studies.values()
    assert study.noise is not None


def test_spreadsheet_serial_dates_are_parsed():
    (study,), _ = read_studies("start,end", "44830.25,44830.5", "44830.5,44830.75")
    assert (study.timing.hours, study.timing.task_seconds) == (12, 6 * 3600)


def test_point_as_thousands_separator_does_not_shorten_durations():
    (study,), _ = read_studies("start;end;seconds", "2022-09-26 10:00;2022-09-26 10:20;1.200")
    assert study.timing.task_seconds == 1200


def test_pilot_keeps_its_valid_rows():
    rows = [f"{item},r{rater},{(item + rater // 2) % 5 + 1}" for item in range(10) for rater in range(4)]
    (clean,), _ = read_studies("item,rater,score", *rows)
    (study,), problems = read_studies("item,rater,score", "1,r8,oops", "2,,3", *rows)
    assert study == clean
    assert "line 2: left out, as its score is not a number" in problems
    assert "line 3: left out, as it names no rater" in problems


def test_forecast_inputs_are_parsed_in_common_notations():
    def run_forecast(options):
        return run_cli(f"forecast --pair en-es --items 300 --json {options}")

    assert run_forecast("--budget $1,000 --reward 0,99") == run_forecast("--budget 1000 --reward 0.99")
    assert run_forecast("--budget £210") == run_forecast("--budget 210 --currency gbp")
    assert run_forecast("--deadline 9 hours") == run_forecast("--deadline 9h")
    with pytest.raises(InputError, match="one currency"):
        run_forecast("--budget £210 --currency USD")
    with pytest.raises(InputError, match="needs an option"):
        run_forecast("news")


def test_history_commands_manage_imported_study_lifecycle(tmp_path, home):
    path, repeated = tmp_path / "secret-client.csv", tmp_path / "again.csv"
    path.write_text("\n".join(FAULTY))
    repeated.write_text("\r\n".join(FAULTY), encoding="utf-16")
    arguments = "forecast --pair en-es --items 100 --task-size 6 --reward 0.6 --json"
    prior = run_cli(arguments)
    imported = run_cli("history import", path, repeated, "--pair", "en-es", "--json")
    assert (imported["added"], imported["known"]) == (1, 1)
    learned = run_cli(arguments, "-o", tmp_path / "forecast.html")
    assert learned["hours"]["low"] < learned["hours"]["mid"] < learned["hours"]["high"]
    assert learned["hours"] != prior["hours"]
    assert (learned["hourly_pay"], learned["against"], prior["against"]) == (3.6, "crowd", "experts")
    assert "1 batch with 4 tasks (Mechanical Turk)" in learned["basis"]
    assert (tmp_path / "forecast.html").read_text().count("<svg") == 2
    assert "secret" not in "".join(sqlite3.connect(home / "adequa.sqlite3").iterdump()).lower()
    (entry,) = run_cli("history list --json")["entries"]
    run_cli("history remove", entry["id"])
    assert run_cli(arguments) == prior
