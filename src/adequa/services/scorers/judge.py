"""An LLM judge on a server that implements OpenAI's chat completions API."""

import hashlib
import json
from typing import Any, NamedTuple

import httpx

from adequa.errors import InputError
from adequa.services.engines.openai import COMPLETE_FINISH_REASONS, DEFAULT_URL, create_chat_client
from adequa.services.engines.settings import Settings
from adequa.services.http import RejectedError
from adequa.services.scorers.prompt import build_reply_schema, build_system_prompt
from adequa.services.scorers.reply import InvalidReplyError, Judgment, parse_judgment
from adequa.services.scorers.scorer import Question

DEFAULT_CONCURRENCY = 4
MAX_CONCURRENCY = 100  # the size of the HTTP client's connection pool
# The statuses with which a server rejects one request, as opposed to the key, the model or the URL.
INVALID_REQUEST_STATUSES = (400, 413, 422)

_BYTES_PER_TOKEN = 4
_TOKENS_PER_SCORE, _TOKENS_PER_ERROR_LIST = 10, 100


class Completion(NamedTuple):
    """A chat completion's first choice, and the token counts that the server reported."""

    choice: Any
    input_tokens: int
    output_tokens: int


class Judge:
    """Asks a language model a `Question` about one translation per call. It is thread-safe."""

    def __init__(self, settings: Settings, question: Question) -> None:
        if not (question.criteria or question.severities):
            raise InputError("The judge's question needs at least one criterion or severity.")
        self.question, self.needs_reference = question, question.shows_reference
        self.service = create_chat_client(settings)
        url = httpx.URL(settings.text("url", DEFAULT_URL))
        self.host = url.netloc.decode()
        self.concurrency = min(
            settings.get_positive_integer("concurrency", DEFAULT_CONCURRENCY), MAX_CONCURRENCY
        )
        self.call_interval_seconds = (
            60 / settings.get_positive_integer("requests_per_minute", 1)
            if "requests_per_minute" in settings.values
            else 0.0
        )
        self._model, self._parameters = settings.text("model"), _get_parameters(settings)
        self._system_prompt, self._schema = build_system_prompt(question), build_reply_schema(question)
        self._unsupported_features: frozenset[str] = frozenset()
        prompt_digest = _compute_digest([self._system_prompt, self._schema, self._parameters])
        self._cache_prefix = _compute_digest([str(url).rstrip("/"), self._model, prompt_digest])
        self.signature = (
            f"judge|model:{self._model}|context:{question.context_size}|prompt:{prompt_digest[:8]}"
        )

    def compute_cache_key(self, message: str) -> str:
        """Return a digest of all that determines the reply to `message`."""
        return hashlib.sha256((self._cache_prefix + message).encode()).hexdigest()

    def estimate_tokens(self, messages: list[str]) -> tuple[int, int]:
        """Return the approximate input and output tokens for `messages`, without retries or reasoning."""
        fixed_bytes = len((self._system_prompt + json.dumps(self._schema)).encode())
        input_bytes = sum(fixed_bytes + len(message.encode()) for message in messages)
        output_tokens = _TOKENS_PER_SCORE * len(self.question.criteria)
        output_tokens += _TOKENS_PER_ERROR_LIST * bool(self.question.severities)
        return input_bytes // _BYTES_PER_TOKEN, output_tokens * len(messages)

    def request_completion(self, message: str, previous_error: str = "") -> Completion:
        """Send `message` as at most one billable request. Raise ServiceError on failure.

        `previous_error` describes the last invalid reply. If the server rejects an optional parameter by
        name, this and later requests are sent without it.
        """
        correction = f"\n\nAn earlier reply was discarded because {previous_error}." * bool(previous_error)
        messages = [
            {"role": "system", "content": self._system_prompt + correction},
            {"role": "user", "content": message},
        ]
        while True:
            unsupported = self._unsupported_features
            body = self._build_defaults(unsupported) | self._parameters | {"messages": messages}
            try:
                return _read_completion(
                    self.service.call("POST", "chat/completions", repeatable=False, json=body)
                )
            except RejectedError as error:
                feature = _find_rejected_feature(error, unsupported)
                if not feature:
                    raise
                self._unsupported_features |= {feature}

    def _build_defaults(self, unsupported: frozenset[str]) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self._model}
        if "temperature" not in unsupported:
            body["temperature"] = 0
        if "json_schema" not in unsupported:
            schema = {"name": "judgment", "strict": True, "schema": self._schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif "json_object" not in unsupported:
            body["response_format"] = {"type": "json_object"}
        return body

    def parse_completion(self, completion: Completion, message: str) -> Judgment:
        """Return the judgment of `message` in `completion`. Raises InvalidReplyError."""
        try:
            finish_reason, reply = completion.choice.get("finish_reason"), completion.choice["message"]
            is_refusal, content = reply.get("refusal"), reply.get("content") or ""
            if isinstance(content, list):  # typed parts, of which some hold reasoning
                content = "".join(part["text"] for part in content if part["type"] == "text")
        except (LookupError, TypeError, AttributeError):
            raise InvalidReplyError("the response is not a chat completion") from None
        if is_refusal or finish_reason == "content_filter":
            raise InvalidReplyError("the model refused to answer")
        if finish_reason not in COMPLETE_FINISH_REASONS:
            raise InvalidReplyError("the reply was truncated")
        return parse_judgment(self.question, str(content), json.loads(message)["translation"])


def _get_parameters(settings: Settings) -> dict[str, Any]:
    parameters = settings.values.get("judge_parameters", {})
    if not isinstance(parameters, dict) or parameters.keys() & {"model", "messages", "stream"}:
        raise InputError(
            f"The engine {settings.name!r} needs the setting judge_parameters as a table such as "
            "{ max_tokens = 2000 }, without model, messages or stream."
        )
    return dict(json.loads(json.dumps(parameters, default=str)))


def _find_rejected_feature(error: RejectedError, unsupported: frozenset[str]) -> str | None:
    """Return the optional feature that `error` names and that is not yet in `unsupported`, if any."""
    if error.status not in INVALID_REQUEST_STATUSES:
        return None
    detail = str(error).partition("): ")[2].lower()
    features = ["temperature"] * ("temperature" in detail)
    if any(word in detail for word in ("response_format", "json_schema", "json_object")):
        features += ["json_schema", "json_object"]
    return next((feature for feature in features if feature not in unsupported), None)


def _read_completion(body: Any) -> Completion:
    body = body if isinstance(body, dict) else {}
    choices, usage = body.get("choices"), body.get("usage")
    counts = [
        usage.get(key) if isinstance(usage, dict) else 0 for key in ("prompt_tokens", "completion_tokens")
    ]
    choice = choices[0] if isinstance(choices, list) and choices else None
    return Completion(choice, *(count if type(count) is int else 0 for count in counts))


def _compute_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
