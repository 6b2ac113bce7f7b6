"""The example questionnaire study: one short text, in which two systems fail in different ways."""

from importlib.resources import files

from adequa import simulation
from adequa.formats.tables.source import Upload
from adequa.simulation.questionnaire import build_quality_answerer
from adequa.studies import management
from adequa.studies.definition import build_definition
from adequa.studies.input_files import InputFiles
from adequa.studies.store import Store
from adequa.web import server

_READER_COUNT = 20
_QUALITY = {
    "Alder": {"Vocabulary": 0.95, "Grammar": 0.97, "Discourse": 0.92},
    "Birch": {"Vocabulary": 0.85, "Grammar": 0.35, "Discourse": 0.55},
    "Cedar": {"Vocabulary": 0.3, "Grammar": 0.85, "Discourse": 0.7},
}


def create_demo(store: Store, owner_id: int) -> None:
    input_files = InputFiles(Upload("texts.tsv", files(__package__).joinpath("texts.tsv").read_bytes()))
    settings = {
        "kind": "questionnaire",
        "pair": "es-en",
        "screening": False,
        "ratings_per_item": _READER_COUNT,
    }
    definition = build_definition(input_files, settings)
    system_by_translation = dict(definition.items.select("translation", "system").rows())
    study, _ = management.create_study(store, owner_id, "demo-questionnaire", definition)
    answerer = build_quality_answerer(
        lambda translation, category: _QUALITY[system_by_translation[translation]][category]
    )
    with server.run_temporary_server(store) as url:
        simulation.run_simulation(store, study, url, _READER_COUNT, answerer=answerer)
    management.set_status(store, study, "stopped")
