"""A client of the HTTP API. Importing it loads neither the server nor the statistics."""

from __future__ import annotations

import math
import os
import secrets
import ssl
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar
from urllib.parse import quote

import httpx
import stamina

from adequa.errors import AdequaError, ConflictError, ForbiddenError, InputError, LimitError, NotFoundError
from adequa.library.client_inputs import (
    FILE_KEYS,
    FilePath,
    Lines,
    TableInput,
    encode_inputs,
    encode_lines,
    encode_table,
    serialize_body,
)
from adequa.services.http import is_loopback

if TYPE_CHECKING:
    from adequa.application.links import Invitation
    from adequa.application.listing import StudySummary
    from adequa.application.study_scoring import ScorerStatus
    from adequa.application.systems import ImportResult, ReplaceResult, SystemStatus
    from adequa.library.rating_results import Result
    from adequa.reports.rating.gate import GateResult
    from adequa.studies.study import AddItemsResult

T = TypeVar("T")

TOKEN_VARIABLE = "ADEQUA_TOKEN"
_API_PATH = "/api/v1"
_RETRY_TIMEOUT_SECONDS = 120
_SCORER_POLL_SECONDS = 0.5
_TRANSIENT_STATUSES = (429, 502, 503, 504)
_ERROR_CLASSES = {
    400: InputError,
    403: ForbiddenError,
    404: NotFoundError,
    409: ConflictError,
    413: LimitError,
}


class _TransientError(AdequaError):
    """A failure after which the same request may succeed. `delay` is the server's Retry-After, if any."""

    reason = "unavailable"

    def __init__(self, message: str, delay: float | None = None) -> None:
        super().__init__(message)
        self.delay = delay


class Client:
    """A connection to the adequa server at `url`.

    `token` defaults to the environment variable ADEQUA_TOKEN. `timeout` is in seconds, for one attempt.
    After a network failure or a busy server, a request is repeated for two minutes, and takes effect once.
    """

    def __init__(self, url: str, *, token: str | None = None, timeout: float = 600) -> None:
        token = (token or os.environ.get(TOKEN_VARIABLE, "")).strip()
        if not (token and token.isascii() and token.isprintable()):
            raise InputError(f"Give an API token as `token` or in {TOKEN_VARIABLE}.", field="token")
        self.url = _validate_url(url)
        self._http = httpx.Client(
            base_url=self.url + _API_PATH,
            headers={"authorization": f"Bearer {token}"},
            timeout=timeout,
            trust_env=not is_loopback(self.url),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    def close(self) -> None:
        self._http.close()

    def create_study(
        self,
        name: str,
        *,
        source: Lines | None = None,
        systems: Mapping[str, Lines] | None = None,
        reference: Lines | None = None,
        documents: Lines | None = None,
        items: TableInput = None,
        metrics: TableInput = None,
        columns: Mapping[str, str] | None = None,
        attachments: FilePath | Sequence[FilePath] = (),
        project: str | None = None,
        **settings: Any,
    ) -> RemoteStudy:
        """Create a study from line-aligned texts or from the tables `items`, and return it.

        `attachments` are the files that a study file or a table in `items` names. `settings` are the other
        keys of a study file, such as `pair` and `protocol`. Raises InputError for invalid input, and
        ConflictError if `name` is in use.
        """
        files = {
            key: encode_table(file, key) for key in FILE_KEYS if (file := settings.pop(key, None)) is not None
        }
        body = encode_inputs(source, systems, reference, documents, items, metrics, columns, attachments)
        result = self.request(
            "POST",
            "/studies",
            body | {"name": name, "project": project, "settings": settings, "files": files},
        ).json()
        return RemoteStudy(self, result["study"], result["link"], result["warnings"])

    def get_study(self, name: str) -> RemoteStudy:
        """Return the study `name`. Raises NotFoundError if the token cannot see it."""
        summary = RemoteStudy(self, name, None).get_progress()
        return RemoteStudy(self, summary.study, summary.link)

    def list_studies(self) -> list[StudySummary]:
        """Return the progress of every study that the token can see, newest first."""
        from adequa.application.listing import StudySummary

        return [_parse_response(StudySummary, each) for each in self.iterate_pages("/studies", "studies")]

    def request(self, method: str, path: str, body: object = None, **query: Any) -> httpx.Response:
        """Send a request to `path` under /api/v1, with retries. Raises AdequaError if it is rejected."""
        headers = {"idempotency-key": secrets.token_hex(16)} if method.upper() == "POST" else {}
        content = None if body is None else serialize_body(body)
        if content:
            headers["content-type"] = "application/json"
        parameters = {name: value for name, value in query.items() if value is not None}
        request = self._http.build_request(method, path, content=content, params=parameters, headers=headers)

        def get_retry_delay(error: BaseException) -> bool | float:
            return isinstance(error, _TransientError) and (error.delay or True)

        send = stamina.retry(on=get_retry_delay, attempts=None, timeout=_RETRY_TIMEOUT_SECONDS)(
            self._send_request
        )
        return send(request)

    def iterate_pages(self, path: str, key: str) -> Iterator[Any]:
        """Yield the entries under `key` of every page of the list at `path`."""
        offset = 0
        while offset is not None:
            page = self.request("GET", path, offset=offset).json()
            yield from page[key]
            offset = page["next_offset"]

    def _send_request(self, request: httpx.Request) -> httpx.Response:
        try:
            response = self._http.send(request)
        except httpx.TransportError as error:
            if cause := _find_tls_error(error):
                raise AdequaError(f"The TLS connection to {self.url} failed: {cause}.") from None
            raise _TransientError(f"{self.url} did not answer ({type(error).__name__}).") from None
        if response.is_success:
            return response
        if response.has_redirect_location:
            raise AdequaError(f"{self.url} redirects to {response.headers['location']}. Check `url`.")
        is_json = response.headers.get("content-type") == "application/json"
        details = response.json() if is_json else {}
        message = details.get("error") or f"{self.url} answered with HTTP status {response.status_code}."
        if response.status_code in _TRANSIENT_STATUSES:
            delay = response.headers.get("retry-after", "")
            raise _TransientError(message, float(delay) if delay.isdecimal() else None)
        error_class = _ERROR_CLASSES.get(response.status_code, AdequaError)
        raise error_class(message, reason=details.get("reason"), field=details.get("field"))


class RemoteStudy:
    """A study on a server. `link` is for participants, and None if the study is by invitation only.

    `warnings` are those from its creation.
    """

    def __init__(self, client: Client, name: str, link: str | None, warnings: Sequence[str] = ()) -> None:
        self.name, self.link, self.warnings = name, link, list(warnings)
        self._client, self._path = client, f"/studies/{quote(name, safe='')}"

    def __repr__(self) -> str:
        return f"RemoteStudy({self.name!r}, on {self._client.url})"

    def add_system(self, name: str, translations: Lines) -> AddItemsResult:
        """Add the system `name`, with one translation for each segment of the study, in order."""
        return self.add(systems={name: translations})

    def add(
        self,
        *,
        source: Lines | None = None,
        systems: Mapping[str, Lines] | None = None,
        reference: Lines | None = None,
        documents: Lines | None = None,
        items: TableInput = None,
        metrics: TableInput = None,
        columns: Mapping[str, str] | None = None,
        attachments: FilePath | Sequence[FilePath] = (),
    ) -> AddItemsResult:
        """Add segments, systems or metric scores, as `adequa add` does, and return their counts."""
        from adequa.studies.study import AddItemsResult

        body = encode_inputs(source, systems, reference, documents, items, metrics, columns, attachments)
        return _parse_response(AddItemsResult, self._request("POST", "/items", body).json())

    def list_systems(self) -> list[SystemStatus]:
        from adequa.application.systems import SystemStatus

        return [
            _parse_response(SystemStatus, each)
            for each in self._client.iterate_pages(f"{self._path}/systems", "systems")
        ]

    def withdraw_system(self, name: str, *, withdrawn: bool = True) -> None:
        """Retire the system `name`, or restore it if `withdrawn` is false. Its ratings are kept."""
        self._request("PATCH", "/systems", {"system": name, "withdrawn": withdrawn})

    def replace_output(self, name: str, translations: Lines) -> ReplaceResult:
        """Replace the output of the system `name`. Unchanged segments keep their ratings."""
        from adequa.application.systems import ReplaceResult

        body = {"system": name, "translations": encode_lines(translations, name)}
        return _parse_response(ReplaceResult, self._request("POST", "/replacements", body).json())

    def import_ratings(
        self, ratings: TableInput, *, columns: Mapping[str, str] | None = None
    ) -> ImportResult:
        """Import earlier `ratings` from a path, a frame or another RemoteStudy. They are never paid."""
        from adequa.application.systems import ImportResult

        body: dict[str, object] = {"columns": dict(columns or {})}
        body |= (
            {"study": ratings.name}
            if isinstance(ratings, RemoteStudy)
            else {"file": encode_table(ratings, "ratings")}
        )
        return _parse_response(ImportResult, self._request("POST", "/imports", body).json())

    def get_gate(self, baseline: str, candidate: str) -> GateResult:
        """Return the current test of `candidate` against `baseline` less the study's margin."""
        from adequa.reports.rating.gate import GateResult

        return _parse_response(
            GateResult, self._request("GET", "/gate", baseline=baseline, candidate=candidate).json()
        )

    def wait_for_gate(
        self,
        baseline: str,
        candidate: str,
        *,
        timeout: float = math.inf,
        poll_interval: float = 30,
        on_progress: Callable[[GateResult], object] = lambda result: None,
    ) -> GateResult:
        """Poll the gate until it decides, collection ends or `timeout` seconds pass, and return its result.

        `on_progress` receives the result of each poll.
        """
        deadline = time.monotonic() + timeout
        while True:
            on_progress(result := self.get_gate(baseline, candidate))
            remaining_seconds = deadline - time.monotonic()
            if result.verdict != "undecided" or result.has_ended or remaining_seconds <= 0:
                return result
            time.sleep(min(poll_interval, remaining_seconds))

    def score(self, scorer: str, *, max_calls: int | None = None) -> ScorerStatus:
        """Run `scorer` on the server, wait for it, and return its status. Raises AdequaError if it fails.

        A judge makes up to `max_calls` paid calls. Without it, the status is `waiting`, with an `estimate`.
        """
        path = f"/scorers/{quote(scorer, safe='')}"
        self._request("PUT", path)
        status = self._wait_for_scorer(scorer)
        if status.estimate and max_calls:
            confirmation = {"confirmed_calls": status.estimate.call_count, "max_calls": max_calls}
            self._request("POST", f"{path}/confirmation", confirmation)
            status = self._wait_for_scorer(scorer)
        if status.state == "failed":
            raise AdequaError(f"The scorer {scorer!r} failed. {status.message}")
        return status

    def get_progress(self) -> StudySummary:
        return self._request_summary("GET", "")

    def set_status(self, status: Literal["open", "paused", "stopped"]) -> StudySummary:
        return self._request_summary("PUT", "/status", {"status": status})

    def extend(self, *, confirmed_total: float | None = None, **settings: Any) -> StudySummary:
        """Change limits or terms of pay, as `adequa extend` does.

        If a higher reward adds to the pay for past work, `confirmed_total` must equal that amount.
        """
        return self._request_summary(
            "PATCH", "/settings", {"settings": settings, "confirmed_total": confirmed_total}
        )

    def exclude_rater(self, rater: str, *, excluded: bool = True) -> StudySummary:
        return self._request_summary(
            "PUT", f"/raters/{quote(rater, safe='')}/excluded", {"excluded": excluded}
        )

    def invite(self, names: str | Iterable[str]) -> list[Invitation]:
        """Create and return a personal link for one name, or for each of several."""
        from adequa.application.links import InviteResult

        names = [names] if isinstance(names, str) else names
        return _parse_response(
            InviteResult, self._request("POST", "/invitations", {"names": list(names)}).json()
        ).invitations

    def report(self, **options: Any) -> Result:
        """Return the results of a rating study. `options` are those of `adequa.analyze`.

        The export is downloaded and analysed in this process, which gives the numbers of the server's report.
        """
        import adequa
        from adequa.formats.tables.source import Upload

        export = Upload(f"{self.name}.jsonl", self._request("GET", "/export", suffix="jsonl").content)
        return adequa.analyze(export, **options)

    def get_report_json(self) -> dict[str, Any]:
        """Return the results of a study of any kind, as `adequa report --json` prints them."""
        return dict(self._request("GET", "/report").json())

    def write_report(self, path: FilePath) -> None:
        """Write the report as one offline HTML file."""
        self._download(path, "/report.html")

    def export(self, path: FilePath) -> None:
        """Write the answers in the format of the suffix of `path`."""
        self._download(path, "/export", suffix=Path(path).suffix[1:].lower())

    def delete(self) -> None:
        """Delete the study and its answers, unless it is deleted already."""
        # The retry after a lost response does not find the study.
        with suppress(NotFoundError):
            self._request("DELETE", "")

    def _download(self, output_path: FilePath, route: str, **query: Any) -> None:
        from adequa.formats.tables.writer import write_file

        write_file(output_path, self._request("GET", route, **query).content)

    def _wait_for_scorer(self, scorer: str) -> ScorerStatus:
        from adequa.application.study_scoring import ScoringStatus

        while True:
            statuses = _parse_response(ScoringStatus, self._request("GET", "/scorers").json()).scorers
            if (status := next(each for each in statuses if each.scorer == scorer)).state != "queued":
                return status
            time.sleep(_SCORER_POLL_SECONDS)

    def _request(self, method: str, path: str, body: object = None, **query: Any) -> httpx.Response:
        return self._client.request(method, self._path + path, body, **query)

    def _request_summary(self, method: str, path: str, body: object = None) -> StudySummary:
        from adequa.application.listing import StudySummary

        return _parse_response(StudySummary, self._request(method, path, body).json())


def _validate_url(url: str) -> str:
    """Return the server's base URL, without the API's path. Raises InputError if `url` is invalid."""
    with suppress(httpx.InvalidURL):
        parsed = httpx.URL(url.strip())
        if parsed.scheme in ("http", "https") and parsed.host:
            return str(parsed).rstrip("/").removesuffix(_API_PATH)
    raise InputError(f"`url` must be an address with http:// or https://, but is {url!r}.", field="url")


def _find_tls_error(error: BaseException | None) -> BaseException | None:
    """Return the cause of `error` if it is a certificate or protocol error, which a retry cannot fix."""
    while error and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return error if type(error) in (ssl.SSLError, ssl.SSLCertVerificationError) else None


def _parse_response(result_class: type[T], data: object) -> T:
    from pydantic import TypeAdapter

    return TypeAdapter(result_class).validate_python(data)
