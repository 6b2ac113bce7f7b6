"""Write docs/dashboard.png, the README's screenshot: python scripts/capture_dashboard.py

The study's systems, raters and metric are all simulated.
"""

import random
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright

from adequa import simulation
from adequa.formats.tables.source import Upload
from adequa.simulation.rating import build_quality_answerer
from adequa.studies import accounts, management
from adequa.studies.definition import build_definition
from adequa.studies.input_files import InputFiles
from adequa.studies.participants import pool
from adequa.studies.store import Store
from adequa.web.server import run_temporary_server

REPOSITORY_ROOT = Path(__file__).parents[1]
sys.path.append(str(REPOSITORY_ROOT / "tests"))

from helpers.chromium import launch_chromium  # noqa: E402

STUDY_NAME = "which-engine"
QUALITY_BY_SYSTEM = {"Alder": 0.7, "Birch": 0.56, "Cedar": 0.5}
SEGMENT_COUNT, RATER_COUNT = 3000, 16
# Standard deviations, on the quality scale from 0 to 1.
SEGMENT_SD, ITEM_SD, METRIC_NOISE_SD = 0.08, 0.18, 0.08


def simulate_items() -> pl.DataFrame:
    """Return the items, with each one's true `quality` and a noisy metric."""
    rng, rows = np.random.default_rng(0), []
    for segment in range(1, SEGMENT_COUNT + 1):
        segment_effect = rng.normal(0, SEGMENT_SD)
        for version, (system, mean) in enumerate(QUALITY_BY_SYSTEM.items()):
            quality = float(np.clip(mean + segment_effect + rng.normal(0, ITEM_SD), 0, 1))
            texts = f"Frase {segment}.", f"Sentence {segment}, version {version}."
            rows.append((system, segment, *texts, quality, quality + rng.normal(0, METRIC_NOISE_SD)))
    columns = ["system", "segment", "source", "translation", "quality", "simulated-judge"]
    return pl.DataFrame(rows, columns, orient="row")


def simulate_study(store: Store, owner_id: int, url: str) -> None:
    items = simulate_items()
    input_files = InputFiles(
        Upload("items.csv", items.drop("quality", "simulated-judge").write_csv().encode()),
        metrics=[Upload("metrics.csv", items["system", "segment", "simulated-judge"].write_csv().encode())],
    )
    settings = {"pair": "es-en", "protocol": "da", "aim": "best", "reward": 0.7, "budget": 300}
    definition = build_definition(input_files, settings | {"screening": False})
    study, _ = management.create_study(store, owner_id, STUDY_NAME, definition)
    qualities = {
        (source, text): quality for source, text, quality in items["source", "translation", "quality"].rows()
    }
    pool.shuffler = random.Random(0)
    simulation.run_simulation(store, study, url, RATER_COUNT, answerer=build_quality_answerer(qualities))


def capture_dashboard(store: Store) -> None:
    owner = accounts.get_or_create_requester(store, None)
    with run_temporary_server(store) as url, sync_playwright() as playwright:
        simulate_study(store, owner.id, url)
        page = launch_chromium(playwright).new_page(viewport={"width": 1200, "height": 800})
        page.goto(f"{url}/sign-in/{accounts.create_sign_in_token(store, owner)}")
        page.get_by_role("link", name=STUDY_NAME).click()
        card, gaps = (page.locator(selector).bounding_box() for selector in ("#answer", ".gaps"))
        clip = card | {"height": gaps["y"] + gaps["height"] - card["y"]}
        page.screenshot(path=REPOSITORY_ROOT / "docs" / "dashboard.png", clip=clip, full_page=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, Store(Path(directory)) as temporary_store:
        capture_dashboard(temporary_store)
