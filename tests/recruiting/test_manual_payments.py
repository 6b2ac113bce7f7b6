"""Tests of manual payments: completion code verification, payment sheets and payment reversal."""

import polars as pl
import pytest
from helpers.cli_runner import run_cli
from helpers.paid_studies import ProlificWorker, Worker, make_paid_study, publish_study
from helpers.studies import Rater

from adequa.errors import ConflictError, InputError
from adequa.formats.tables.source import Upload
from adequa.formats.tables.writer import serialize_table
from adequa.studies import management
from adequa.studies.participants import admission
from adequa.studies.recruiting import payment_sheet


def get_verdicts(store, study, rows):
    return [claim.verdict for claim in payment_sheet.check_codes(store, study, rows)]


def finish_worker(site, study, worker_id="ann"):
    return Worker(site, study.link, {"wid": worker_id}).join().complete_tasks(1)


def export_sheet(store, study, dropped_columns=(), suffix=".csv"):
    frame = payment_sheet.build_payment_sheet(store, study).drop(dropped_columns, strict=False)
    return payment_sheet.read_payment_sheet(Upload(f"payments{suffix}", serialize_table(frame, suffix)))


def get_paid_amounts(store, study):
    return payment_sheet.build_payment_sheet(store, study)["paid"].to_list()


def test_code_with_unknown_id_is_invalid(store, site):
    study = make_paid_study(store, id_parameter="wid")
    code = finish_worker(site, study).state["code"]
    templates = [
        "THIEF99 {}",
        "{},THIEF99",
        "THIEF999\t{}",
        "EVIL USER {}",
        "48213;{}",
        "ann.smith {}",
        "joann {}",
    ]
    assert get_verdicts(store, study, [row.format(code) for row in templates]) == ["wrong id"] * len(
        templates
    )


def test_code_stays_valid_with_surrounding_text(store, site):
    study = make_paid_study(store, id_parameter="wid")
    code = finish_worker(site, study).state["code"]
    templates = [
        "{}",
        "My code is {}.",
        "3. {}",
        "2030-01-05T10:30:00Z,{},$0.70",
        "ANN: {}",
        "wid=ann {} approved",
    ]
    verdicts = [get_verdicts(store, study, ["ann AAAA-AAAA", row.format(code)])[1] for row in templates]
    assert verdicts == ["valid"] * len(templates)


def test_worker_cannot_claim_the_code_of_an_invited_participant(store, site):
    study = make_paid_study(store, id_parameter="wid")
    finish_worker(site, study)
    code = (
        Worker(site, admission.create_invitations(store, study, ["Bo"])[0].token, {})
        .join()
        .complete_tasks(1)
        .state["code"]
    )
    assert get_verdicts(store, study, [f"ann {code}", f"Bo {code}"]) == ["wrong id", "valid"]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"WorkerId": "THIEF99"}, "wrong id"),
        ({"WorkerId": "THIEF99", "Comments": "ann"}, "wrong id"),
        ({"WorkerId": "THIEF99", "Answer.id": "ann"}, "wrong id"),
        ({"Participant id": "THIEF99", "Answer": "ann"}, "wrong id"),
        ({"WID": "THIEF99", "Answer": "ann"}, "wrong id"),
        ({"WID": "ann", "WorkerId": "A17"}, "valid"),
        ({"SubmitTime": "Sat Jan 05 10:30 PST 2030", "Comments": "A fine study"}, "valid"),
    ],
)
def test_code_verification_uses_only_id_columns(store, site, columns, expected):
    study = make_paid_study(store, id_parameter="wid")
    results = pl.DataFrame([columns | {"Code": finish_worker(site, study).state["code"]}])
    rows = payment_sheet.read_codes(Upload("results.csv", serialize_table(results, ".csv")))
    assert get_verdicts(store, study, rows) == [expected]


@pytest.mark.parametrize("dropped_columns", [(), ("study",), ("code",)])
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_payment_sheet_of_other_study_is_not_recorded(store, site, dropped_columns, suffix):
    own_study, other = (make_paid_study(store, name=name, id_parameter="wid") for name in ("own", "other"))
    for study in (own_study, other):
        finish_worker(site, study)
    with pytest.raises(ConflictError, match="belongs to another study"):
        payment_sheet.record_payments(store, own_study, export_sheet(store, other, dropped_columns, suffix))
    assert get_paid_amounts(store, own_study) == [0]
    assert (
        payment_sheet.record_payments(
            store, own_study, export_sheet(store, own_study, dropped_columns, suffix)
        )
        == 70
    )


def test_sheet_of_a_deleted_study_of_the_same_name_is_rejected(store, site):
    deleted = make_paid_study(store)
    Rater(site, deleted.link).join().rate_task()
    payment_sheet.record_payments(store, deleted, rows := export_sheet(store, deleted))
    management.delete_study(store, deleted)
    Rater(site, (study := make_paid_study(store)).link).join().rate_task()
    with pytest.raises(ConflictError, match="belongs to another study"):
        payment_sheet.record_payments(store, study, rows)


def test_sheet_that_identifies_no_study_is_rejected(store, site):
    finish_worker(site, study := make_paid_study(store))
    with pytest.raises(InputError, match="no value under 'study' or 'code'"):
        payment_sheet.record_payments(store, study, export_sheet(store, study, ("study", "code")))


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_undoing_a_sheet_keeps_the_payments_before_it(store, site):
    study = make_paid_study(store)
    worker, _ = finish_worker(site, study), finish_worker(site, study)
    payment_sheet.record_payments(store, study, export_sheet(store, study))
    worker.post("resume")
    worker.complete_tasks(1)
    payment_sheet.record_payments(store, study, rows := export_sheet(store, study))
    assert (payment_sheet.undo_payments(store, study, rows), get_paid_amounts(store, study)) == (
        70,
        [0.7, 0.7],
    )
    with pytest.raises(ConflictError, match="nothing was undone"):
        payment_sheet.undo_payments(store, study, rows)


def test_undone_payment_can_be_recorded_again_through_cli(store, site):
    finish_worker(site, study := make_paid_study(store, id_parameter="wid"))
    assert "Recorded $0.70 as paid to p1 (ann, " in run_cli("paid study --rater ann")
    assert run_cli("paid study --rater p1 --undo --json") == {"undone": 0.7}
    assert get_paid_amounts(store, study) == [0]
    assert run_cli("paid study --rater p1 --json") == {"recorded": 0.7}


def test_prolific_participant_cannot_be_marked_paid_manually(store, site, prolific):
    publish_study(store, make_paid_study(store))
    ProlificWorker(site, prolific).join().complete_tasks(1)
    with pytest.raises(ConflictError, match="paid through Prolific"):
        run_cli("paid study --rater p1")
