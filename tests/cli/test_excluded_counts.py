from helpers.cli_runner import run_cli
from helpers.studies import Rater, build_sample_inputs, make_study

from adequa.studies import management


def test_commands_report_excluded_rating_count(store, server):
    study = make_study(store, build_sample_inputs(5))
    for score in (2, 3, 4):
        Rater(server, study.link).join().rate_all_tasks(score)
    management.set_rater_excluded(store, study, "p2")
    (row,) = run_cli("list --json")["studies"]
    assert (row["answers"], row["excluded_answers"], row["excluded_raters"]) == (30, 10, 1)
    assert "30 answers (10 excluded)" in run_cli("list")
    assert "20 ratings from 2 raters, not counting 10 excluded" in " ".join(run_cli("report study").split())
