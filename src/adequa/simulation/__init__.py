"""Simulated participants, which use the same HTTP API as the participant page."""

import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from math import ceil
from pkgutil import resolve_name
from typing import Any

import httpx

from adequa.errors import ConflictError
from adequa.studies import management
from adequa.studies.jobs import maintenance
from adequa.studies.models import State
from adequa.studies.participants import admission
from adequa.studies.store import Store
from adequa.studies.study import Study

_SIMULATOR_CLASSES = {
    "chat": "adequa.simulation.chat:ChatSimulator",
    "questionnaire": "adequa.simulation.questionnaire:QuestionnaireSimulator",
    "rating": "adequa.simulation.rating:RatingSimulator",
    "translation": "adequa.simulation.translation:TranslationSimulator",
}
_THREAD_COUNT = 8
_RATER_PROFILES = ("careful", "careful", "biased", "careful", "careless", "careful", "biased", "careful")


@dataclass(frozen=True)
class SimulationResult:
    raters: dict[str, str]
    answers: int


@dataclass
class SimulatedRater:
    # Careful, biased or careless.
    profile: str
    link: str
    random: random.Random
    # The fraction of the scale that this rater adds to every judgment.
    bias: float
    answered: int = 0
    is_done: bool = False

    def perceive_quality(self, quality: float) -> float:
        """Return `quality` as this rater perceives it, with bias and noise. Both are between 0 and 1."""
        if self.profile == "careless":
            return self.random.random()
        return min(max(quality + self.random.gauss(self.bias, 0.13), 0), 1)

    def sample_duration(self) -> float:
        return round(self.random.lognormvariate(0.8 if self.profile == "careless" else 2.6, 0.4), 1)


# Returns the value of a rater's answer to one item of a task.
AnswerGenerator = Callable[[SimulatedRater, State, dict[str, Any]], dict[str, Any]]


class Simulator(ABC):
    """The behaviour of simulated participants in one kind of study."""

    @abstractmethod
    def build_answerer(self, store: Store, study: Study, seed: int) -> AnswerGenerator:
        """Return the function that answers the items of a task."""

    def play_sessions(
        self,
        store: Store,
        study: Study,
        url: str,
        raters: list[SimulatedRater],
        on_progress: Callable[[int], object],
    ) -> None:
        """Simulate the sessions of a real-time study. Each of `raters` must have reached the live step."""
        raise NotImplementedError(f"{type(self).__name__} must override play_sessions for a real-time kind.")


def get_simulator(kind_name: str) -> Simulator:
    simulator_class: type[Simulator] = resolve_name(_SIMULATOR_CLASSES[kind_name])
    return simulator_class()


def run_simulation(
    store: Store,
    study: Study,
    url: str,
    raters: int,
    *,
    seed: int = 0,
    max_answers: int | None = None,
    answerer: AnswerGenerator | None = None,
    on_progress: Callable[[int], object] = lambda answers: None,
) -> SimulationResult:
    """Simulate `raters` careful, biased and careless participants against the server at `url`.

    Each completes one task per round until no work remains, or until `max_answers` answers are stored.
    Returns each rater's profile and the answer count. Raises ConflictError if a request fails.
    """
    with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
        _send_request(client, f"/s/{study.link}/state")
        management.begin_simulation(store, study)
        simulator = get_simulator(study.kind_name)
        answer_item = answerer or simulator.build_answerer(store, study, seed)
        with store.read() as connection:
            screening_answers = [
                question.options[question.correct]
                for question in admission.load_screening_questions(connection, study.id)
            ]
        participants = admission.create_invitations(store, study, [""] * raters, simulated=True)
        raters_by_label = {
            admission.format_participant_label(participant.number): _create_rater(
                index, participant.token, seed
            )
            for index, participant in enumerate(participants)
        }

        def complete_next_task(rater: SimulatedRater) -> None:
            previous_count = rater.answered
            state = _send_request(client, f"/s/{rater.link}/state")
            if (
                max_answers is not None
                and sum(each.answered for each in raters_by_label.values()) >= max_answers
            ):
                if state["step"] in ("task", "waiting"):
                    _send_request(client, f"/s/{rater.link}/finish", {})
                rater.is_done = True
                return
            if state.get("more"):
                state = _send_request(client, f"/s/{rater.link}/resume", {})
            while rater.answered == previous_count and (
                request := _build_next_request(rater, state, screening_answers, answer_item)
            ):
                state = _send_request(client, f"/s/{rater.link}/{request[0]}", request[1])
                rater.answered = state["progress"]["answered"]
            rater.is_done = rater.answered == previous_count
            on_progress(rater.answered - previous_count)

        answer_totals = [0]

        def select_raters_to_retry() -> list[SimulatedRater]:
            """Return all raters if new answers have arrived, since those may have created new work."""
            answer_totals.append(sum(rater.answered for rater in raters_by_label.values()))
            return list(raters_by_label.values()) if answer_totals[-1] > answer_totals[-2] else []

        with ThreadPoolExecutor(_THREAD_COUNT) as executor:
            if study.kind.is_realtime:
                list(executor.map(complete_next_task, raters_by_label.values()))
                simulator.play_sessions(store, study, url, list(raters_by_label.values()), on_progress)
            while (
                active_raters := [rater for rater in raters_by_label.values() if not rater.is_done]
                or select_raters_to_retry()
            ):
                # Simulated raters are faster than the server's periodic refresh, so refresh after each batch.
                batch_size = max(_THREAD_COUNT, ceil(len(active_raters) / 4))
                for start in range(0, len(active_raters), batch_size):
                    list(executor.map(complete_next_task, active_raters[start : start + batch_size]))
                    maintenance.refresh_study(store, study, force=True)
    profiles = {label: rater.profile for label, rater in raters_by_label.items()}
    return SimulationResult(profiles, sum(rater.answered for rater in raters_by_label.values()))


def _create_rater(index: int, link: str, seed: int) -> SimulatedRater:
    profile, rng = _RATER_PROFILES[index % len(_RATER_PROFILES)], random.Random(f"{seed}:{index}")
    return SimulatedRater(
        profile, link, rng, rng.choice((-0.25, 0.2)) if profile == "biased" else rng.gauss(0, 0.04)
    )


def _build_next_request(
    rater: SimulatedRater, state: State, screening_answers: list[str], answer_item: AnswerGenerator
) -> tuple[str, dict[str, Any]] | None:
    match state["step"]:
        case "consent":
            return "consent", {"agree": True}
        case "instructions":
            return "instructions", {}
        case "screening":
            option_indices = [
                question["options"].index(correct_option)
                for question, correct_option in zip(state["questions"], screening_answers, strict=True)
            ]
            return "screening", {"answers": option_indices}
        case "task":
            answers = [
                {
                    "id": item["id"],
                    "value": answer_item(rater, state, item),
                    "seconds": rater.sample_duration(),
                }
                for item in state["task"]["items"]
            ]
            return f"tasks/{state['task']['id']}", {"answers": answers}
        case "waiting":
            return "finish", {}
        case "survey":
            return "survey", {"answers": {}}
    return None


def _send_request(client: httpx.Client, path: str, body: dict[str, Any] | None = None) -> State:
    try:
        # Only requests from non-loopback addresses are rate-limited.
        while (
            response := client.request("GET" if body is None else "POST", path, json=body)
        ).status_code == 429:
            time.sleep(1)
        state: State = response.raise_for_status().json()
    except httpx.HTTPStatusError as error:
        reply = f"{error.response.status_code}: {error.response.text[:200]}"
        raise ConflictError(f"The server at {client.base_url} answered {reply}") from error
    except (httpx.HTTPError, ValueError) as error:
        raise ConflictError(f"No adequa server answers at {client.base_url} ({error}).") from error
    return state
