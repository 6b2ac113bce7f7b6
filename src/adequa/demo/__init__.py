"""The example studies. Their sentences are model-written, and their participants simulated."""

from collections.abc import Iterator

from adequa.demo import chat, questionnaire, rating, translation
from adequa.studies import accounts
from adequa.studies.store import Store
from adequa.studies.study import list_studies_by_owner

# In creation order. The study list displays them in reverse.
_DEMOS = {
    "demo-try": (rating.create_open_demo, "an open rating study, to try as a rater."),
    "demo-chat": (chat.create_demo, "a chat study of two engines, with simulated teams and recorded output."),
    "demo-translation": (translation.create_demo, "a corpus from simulated translators."),
    "demo-questionnaire": (questionnaire.create_demo, "a questionnaire, with simulated readers."),
    "demo-rating": (rating.create_demo, "a finished rating study, with simulated raters."),
    "demo-which-engine": (
        rating.create_comparison_demo,
        "which of three engines to buy, by simulated raters and recorded judge scores.",
    ),
}


def create_demos(store: Store) -> Iterator[str]:
    """Create the missing example studies, and yield a description of each example once it exists."""
    owner = accounts.get_or_create_requester(store, None)
    existing_names = {study.name for study in list_studies_by_owner(store, owner.name)}
    for name, (create_study, description) in _DEMOS.items():
        if name not in existing_names:
            create_study(store, owner.id)
        yield f"{name}: {description}"
