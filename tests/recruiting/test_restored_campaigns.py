"""Prolific's state changes after a backup. Restoring the backup repeats no payment and no publication."""

import pytest
import sqlalchemy as sa
from helpers.paid_studies import ProlificWorker, get_prolific_overview, make_paid_study, publish_study

from adequa.studies import backup
from adequa.studies.recruiting import campaign_status, listing
from adequa.studies.recruiting.ledger import BONUS_WAIT_SECONDS
from adequa.studies.recruiting.sync import sync_campaign
from adequa.studies.recruiting.tables import seats


@pytest.fixture
def path(tmp_path):
    return tmp_path / "backup"


def wait_for_bonuses(store, study, prolific):
    prolific.pay_queued()
    earlier = sa.update(seats).values(bonus_at=seats.c.bonus_at - BONUS_WAIT_SECONDS - 1)
    store.write(lambda tx: tx.execute(earlier).close())
    sync_campaign(store, study.id)
    prolific.pay_queued()
    sync_campaign(store, study.id)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_payments_made_after_the_backup_are_not_repeated(store, site, prolific, path):
    prolific.delays_bonuses = True
    study = make_paid_study(store, segments=40, budget=40)
    publish_study(store, study, tasks=4)
    visible, queued, unpaid, bonus_paid, longer, resubmitted = [
        ProlificWorker(site, prolific).join() for _ in range(6)
    ]
    for worker in (visible, queued, unpaid):
        worker.complete_tasks(2)
    for worker in (bonus_paid, resubmitted):
        worker.complete_tasks(4)
    longer.rate_task()
    backup.create_backup(store, path)

    visible.set_submission_status("RETURNED")
    longer.complete_tasks(2).set_submission_status("RETURNED")
    resubmitted.set_submission_status("RETURNED")
    sync_campaign(store, study.id)
    sync_campaign(store, study.id)
    prolific.pay_queued()
    resubmitted.set_submission_status("AWAITING REVIEW")
    queued.set_submission_status("RETURNED")
    sync_campaign(store, study.id)
    assert len(prolific.queued) == 1
    unpaid.set_submission_status("RETURNED")
    prolific.submissions[bonus_paid.submit_code().submission]["bonus_payments"].append(5)

    backup.restore_backup(store, path, replace=True)
    sync_campaign(store, study.id)
    assert len(prolific.queued) == 1
    wait_for_bonuses(store, study, prolific)
    received = [worker.received for worker in (visible, queued, unpaid, bonus_paid, longer, resubmitted)]
    assert received == [140, 140, 140, 285, 210, 280]


def test_recruiting_after_restore_requires_requester_confirmation(store, site, prolific, path):
    study = make_paid_study(store, budget=20)
    publish_study(store, study)
    backup.create_backup(store, path)
    campaign_status.set_recruiting_status(store, study, "paused")
    assert backup.restore_backup(store, path, replace=True).paused == ("study",)
    sync_campaign(store, study.id)
    assert (prolific.study["status"], get_prolific_overview(store, study).wanted) == ("PAUSED", "paused")
    campaign_status.set_recruiting_status(store, study, "open")
    assert prolific.study["status"] == "ACTIVE"


def test_study_stopped_after_the_backup_stays_stopped(store, site, prolific, path):
    study = make_paid_study(store, budget=20)
    publish_study(store, study)
    backup.create_backup(store, path)
    campaign_status.set_recruiting_status(store, study, "stopped")
    stopped = dict(prolific.study)
    backup.restore_backup(store, path, replace=True)
    sync_campaign(store, study.id)
    assert prolific.study == stopped


def test_backup_taken_during_publishing_creates_no_duplicate_study(store, site, prolific, path, monkeypatch):
    study, create = make_paid_study(store, budget=20), listing.ensure_draft_exists
    with monkeypatch.context() as patch:
        patch.setattr(
            listing,
            "ensure_draft_exists",
            lambda *options: (backup.create_backup(store, path), create(*options)),
        )
        publish_study(store, study)
    backup.restore_backup(store, path, replace=True)
    sync_campaign(store, study.id)
    assert [each["status"] for each in prolific.studies.values()] == ["PAUSED"]
