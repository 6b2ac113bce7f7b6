"""Runs a judge's calls concurrently, with retries, a rate limit and a cap, and caches each valid reply."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from queue import SimpleQueue

import stamina

from adequa.services.http import RejectedError, ServiceError, UnknownOutcomeError
from adequa.services.scorers.judge import INVALID_REQUEST_STATUSES, Judge
from adequa.services.scorers.reply import InvalidReplyError, Judgment
from adequa.studies.scoring.cache import store_judgments
from adequa.studies.store import Store

MAX_ATTEMPTS = 3
# The run fails after this many consecutive items without a response, or without any valid reply so far.
MAX_CONSECUTIVE_FAILURES = 20

_POLL_INTERVAL_SECONDS = 0.2
_MAX_RETRY_DELAY_SECONDS = 60.0


class _StoppedError(Exception):
    """The run was stopped, or reached its cap, before a call."""


class JudgeRun:
    """One pass over `messages`, which maps cache keys to the judge's user messages.

    `has_valid_reply` says that the cache already holds a reply to the same question. `authorize_call` is
    called before each call, in the worker's thread, and prevents it by returning False.
    """

    def __init__(
        self,
        store: Store,
        judge: Judge,
        messages: Mapping[str, str],
        max_calls: int | None,
        has_valid_reply: bool,
        authorize_call: Callable[[], bool],
    ) -> None:
        self._authorize_call = authorize_call
        self._store, self._judge, self._max_calls = store, judge, max_calls
        self._pending, self._has_valid_reply = iter(messages.items()), has_valid_reply
        self._lock, self._stop_event = threading.Lock(), threading.Event()
        self._store_lock = threading.Lock()
        self._unstored: dict[str, Judgment] = {}
        self._results: SimpleQueue[tuple[str, Judgment]] = SimpleQueue()
        self._next_call_time, self._consecutive_failure_count = 0.0, 0
        self.call_count = self.input_tokens = self.output_tokens = 0
        # The number of messages without a judgment, by the reason for their last attempt's failure.
        self.failure_counts: Counter[str] = Counter()

    @property
    def failure_count(self) -> int:
        with self._lock:
            return self.failure_counts.total()

    def iter_judgments(self) -> Generator[dict[str, Judgment], None, None]:
        """Make the calls, and yield the newly cached judgments, if any, at every poll interval.

        Closing the generator waits for the calls in flight and caches their replies. Raises ServiceError if
        the server is unavailable, rejects the key or the model, or fails repeatedly.
        """
        with ThreadPoolExecutor(self._judge.concurrency, "judge") as executor:
            try:
                workers = [executor.submit(self._run_worker) for _ in range(self._judge.concurrency)]
                is_running = True
                while is_running:
                    is_running = bool(wait(workers, _POLL_INTERVAL_SECONDS).not_done)
                    yield dict(self._results.get() for _ in range(self._results.qsize()))
            finally:
                self.stop()
        for worker in workers:
            worker.result()

    def stop(self) -> None:
        """Start no further call."""
        self._stop_event.set()

    def _run_worker(self) -> None:
        try:
            while True:
                with self._lock:
                    entry = next(self._pending, None)
                if entry is None:
                    return
                self._process_message(*entry)
        except _StoppedError:
            return
        except BaseException:
            self.stop()
            raise

    def _process_message(self, digest: str, message: str) -> None:
        try:
            judgment = self._request_judgment(message)
        except (InvalidReplyError, UnknownOutcomeError) as error:
            self._record_failure(error)
        except RejectedError as error:
            if error.status not in INVALID_REQUEST_STATUSES:
                raise
            self._record_failure(error)
        else:
            with self._lock:
                self._has_valid_reply, self._consecutive_failure_count = True, 0
                self._unstored[digest] = judgment
            self._flush_judgments()

    def _flush_judgments(self) -> None:
        """Cache the unstored judgments, unless another worker is committing and will cache them next.

        A backlog of `concurrency` judgments makes the worker wait, which bounds the loss after a kill.
        """
        while self._unstored and self._store_lock.acquire(len(self._unstored) >= self._judge.concurrency):
            try:
                with self._lock:
                    judgments, self._unstored = self._unstored, {}
                if judgments:
                    store_judgments(self._store, judgments)
                for entry in judgments.items():
                    self._results.put(entry)
            finally:
                self._store_lock.release()

    def _request_judgment(self, message: str) -> Judgment:
        previous_error = ""
        for attempt in stamina.retry_context(_get_retry_delay, MAX_ATTEMPTS, None, wait_initial=1):
            with attempt:
                self._reserve_call()
                completion = self._judge.request_completion(message, previous_error)
                with self._lock:
                    self.input_tokens += completion.input_tokens
                    self.output_tokens += completion.output_tokens
                try:
                    judgment = self._judge.parse_completion(completion, message)
                except InvalidReplyError as error:
                    previous_error = str(error)
                    raise
        return judgment

    def _reserve_call(self) -> None:
        """Wait for the rate limit and count one call. Raise _StoppedError if no call may be made."""
        with self._lock:
            if self._max_calls is not None and self.call_count >= self._max_calls:
                raise _StoppedError
            self.call_count += 1
            now = time.monotonic()
            call_time = max(self._next_call_time, now)
            self._next_call_time = call_time + self._judge.call_interval_seconds
        if self._stop_event.wait(call_time - now) or not self._authorize_call():
            with self._lock:
                self.call_count -= 1
            raise _StoppedError

    def _record_failure(self, error: Exception) -> None:
        reason = str(error).rstrip(".")
        with self._lock:
            self.failure_counts[reason] += 1
            if isinstance(error, UnknownOutcomeError) or not self._has_valid_reply:
                self._consecutive_failure_count += 1
            if self._consecutive_failure_count >= MAX_CONSECUTIVE_FAILURES:
                raise ServiceError(
                    f"The judge {self._judge.service.name!r} was stopped after {MAX_CONSECUTIVE_FAILURES} "
                    f"consecutive failed items. The last failure: {reason}. Check its table in engines.toml. "
                    "The valid replies so far are cached."
                )


def _get_retry_delay(error: BaseException) -> bool | float:
    """Return the delay in seconds before a retry, True for exponential backoff, or False for no retry."""
    if isinstance(error, UnknownOutcomeError):
        return min(error.retry_after, _MAX_RETRY_DELAY_SECONDS) if error.retry_after else True
    return isinstance(error, InvalidReplyError) and 0.001
