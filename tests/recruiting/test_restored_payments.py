import pytest
from helpers.paid_studies import ProlificWorker, make_paid_study, publish_study

from adequa.studies import backup
from adequa.studies.recruiting import payment_sheet
from adequa.studies.recruiting.sync import sync_campaign


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_reward_paid_on_prolific_stays_paid_after_a_restore(store, site, prolific, tmp_path):
    publish_study(store, study := make_paid_study(store, budget=20))
    worker = ProlificWorker(site, prolific).join().complete_tasks(1)
    backup.create_backup(store, tmp_path / "backup")
    worker.submit_code()
    for _ in range(2):
        sync_campaign(store, study.id)
    backup.restore_backup(store, tmp_path / "backup", replace=True)
    assert payment_sheet.build_payment_sheet(store, study).select("earned", "paid").rows() == [(0.7, 0.7)]
    sync_campaign(store, study.id)
    assert worker.received == 70
