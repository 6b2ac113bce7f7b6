"""The work of a lease, counted in SQLite's virtual machine instructions, in studies of two sizes."""

import pytest
import sqlalchemy as sa
from helpers.studies import build_sample_inputs, make_study

from adequa.application.annotators import invite_annotators
from adequa.formats.annotators import AnnotatorEntry
from adequa.studies.participants.session import ParticipantSession


def count_lease_instructions(store, segment_count, is_annotator):
    """Return the instructions of a first lease in a study whose first 90% is reserved for one annotator."""
    study = make_study(
        store, build_sample_inputs(segment_count), name=f"s{segment_count}", ratings_per_item=1
    )
    result = invite_annotators(store, study, [AnnotatorEntry("Ana", segment_count * 18 // 10)], "")
    link = result.invitations[0].link.removeprefix("/s/") if is_annotator else study.link
    session, ticks = ParticipantSession(store, link), []
    session.record_consent()

    def install_counter(connection, *_):
        connection.set_progress_handler(lambda: ticks.append(1), 10)

    sa.event.listen(store.engine, "checkout", install_counter)
    assert len(session.acknowledge_instructions()["task"]["items"]) == 10
    sa.event.remove(store.engine, "checkout", install_counter)
    return len(ticks)


@pytest.mark.parametrize("is_annotator", [True, False])
def test_a_lease_does_not_depend_on_the_size_of_the_study(store, is_annotator):
    small_count, large_count = (count_lease_instructions(store, size, is_annotator) for size in (100, 2000))
    assert 0 < large_count <= 1.1 * small_count
