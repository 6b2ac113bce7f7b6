"""The Uvicorn server that runs the web application."""

import gc
import logging
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from adequa.errors import AdequaError, InputError, Message, Setting
from adequa.reports import charts
from adequa.studies.store import Store
from adequa.version import __version__
from adequa.web import logs
from adequa.web.app import create_app
from adequa.web.connection import HeaderLimitProtocol
from adequa.web.database_monitor import DatabaseMonitor
from adequa.workers import WorkerProcess

log = logging.getLogger("adequa")

# The maximum size of an incoming websocket message.
MAX_FRAME_BYTES = 16 * 1024
_CHART_WORKER_IDLE_SECONDS = 900
_POLL_INTERVAL_SECONDS = 0.5


def open_listener(host: str, port: int) -> socket.socket:
    """Return a socket that listens on `host` and `port`. Raises InputError if binding fails.

    Call this before printing a link, so that the link always leads to this server.
    """
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise InputError(
            Message(
                f"Cannot listen on {host} port {port} ({error}). Choose another ",
                Setting("port", preposition="with"),
                ".",
            )
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def get_listener_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _create_server(store: Store, public_url: str) -> uvicorn.Server:
    # No access log, because URLs contain sign-in and invitation tokens.
    config = uvicorn.Config(
        logs.RequestLoggingMiddleware(create_app(store, public_url)),
        http=HeaderLimitProtocol,
        log_config=None,
        log_level="warning",
        access_log=False,
        timeout_graceful_shutdown=5,
        ws_max_size=MAX_FRAME_BYTES,
        ws_per_message_deflate=False,
    )
    return uvicorn.Server(config)


def run_server(store: Store, listener: socket.socket, public_url: str) -> None:
    """Serve until SIGINT or SIGTERM, then finish the requests in progress."""
    logs.configure_logging()
    charts.render_worker = WorkerProcess(_CHART_WORKER_IDLE_SECONDS)
    stopping = threading.Event()
    # Uvicorn handles these signals while it runs, and re-raises them after its shutdown.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stopping.set())
    host, port = listener.getsockname()[:2]
    database = "SQLite" if store.is_sqlite else "PostgreSQL"
    log.info("adequa %s started on %s port %d, with %s.", __version__, host, port, database)
    # A full garbage collection would otherwise traverse every imported object and stall all chats.
    gc.freeze()
    # It still traverses every open socket, so make it infrequent.
    gc.set_threshold(2000, 5, 100)
    _serve_until_restored(store, listener, public_url, stopping)
    while not stopping.is_set():
        # Recreate the application, since cached results and open chats refer to the old data.
        log.info("The database was restored or replaced. Starting afresh.")
        with Store(store.location) as restored_store:
            _serve_until_restored(restored_store, listener, public_url, stopping)
    log.info("Stopped.")


def _serve_until_restored(
    store: Store, listener: socket.socket, public_url: str, stopping: threading.Event
) -> None:
    monitor, server = DatabaseMonitor(store), _create_server(store, public_url)

    def poll_until_restored() -> None:
        while not stopping.wait(_POLL_INTERVAL_SECONDS) and monitor.poll_database():
            pass
        server.should_exit = True

    threading.Thread(target=poll_until_restored, name="database-monitor", daemon=True).start()
    # Uvicorn closes its socket. While this one stays open, new connections wait and are not refused.
    server.run([listener.dup()])
    if not server.started:
        raise AdequaError("The server could not start. See the log above for the cause.")


@contextmanager
def run_temporary_server(store: Store) -> Iterator[str]:
    """Serve on a free loopback port for the duration of the `with` block, and yield the base URL."""
    with open_listener("127.0.0.1", 0) as listener:
        url = get_listener_url(listener)
        server = _create_server(store, url)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
