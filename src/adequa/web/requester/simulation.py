"""The dashboard's Rehearse button, which runs simulated participants against this server."""

import logging
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from contextvars import copy_context

from fastapi import APIRouter, FastAPI, Request, Response

from adequa import simulation
from adequa.errors import AdequaError, ConflictError
from adequa.studies.study import Study
from adequa.web.dependencies import EditableStudy, PostedForm, get_store
from adequa.web.pages import build_form_response, get_study_path

log = logging.getLogger("adequa")

SIMULATED_RATER_COUNT, SIMULATED_PLAYER_COUNT = 12, 4
# Enough to show a study from start to finish without slowing down the raters of other studies.
MAX_SIMULATED_ANSWERS = 3000


@asynccontextmanager
async def _manage_lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.simulated_study_id, app.state.simulation_lock = None, threading.Lock()
    yield


router = APIRouter(lifespan=_manage_lifespan)


def is_simulation_running(request: Request, study: Study) -> bool:
    return bool(request.app.state.simulated_study_id == study.id)


@router.post("/studies/{name}/rehearse")
def start_simulation(request: Request, study: EditableStudy, _: PostedForm) -> Response:
    """Start a simulation thread and wait for its first answers, so that early errors reach the page.

    Raises ConflictError if another simulation is running.
    """
    state, store, (host, port) = request.app.state, get_store(request), request.scope["server"]
    url, started = f"http://{f'[{host}]' if ':' in host else host}:{port}", Future[None]()
    participant_count = SIMULATED_PLAYER_COUNT if study.kind.is_realtime else SIMULATED_RATER_COUNT
    first_report_lock = threading.Lock()

    def report_status(error: Exception | None = None) -> None:
        if first_report_lock.acquire(blocking=False):
            started.set_exception(error) if error else started.set_result(None)
        elif error:
            log.warning("The simulation of study %r ended early: %s", study.name, error)

    def run_simulation_thread() -> None:
        try:
            simulation.run_simulation(
                store,
                study,
                url,
                participant_count,
                max_answers=MAX_SIMULATED_ANSWERS,
                on_progress=lambda _: report_status(),
            )
        except AdequaError as error:
            report_status(error)
        except Exception as error:
            log.exception("The simulation of study %r failed.", study.name)
            report_status(error)
        finally:
            state.simulated_study_id = None
            state.simulation_lock.release()
            report_status()

    if not state.simulation_lock.acquire(blocking=False):
        raise ConflictError("The server is already running a simulation. Try again in a minute.")
    state.simulated_study_id = study.id
    threading.Thread(
        target=copy_context().run, args=[run_simulation_thread], name="simulation", daemon=True
    ).start()
    started.result()
    return build_form_response(request, get_study_path(study))
