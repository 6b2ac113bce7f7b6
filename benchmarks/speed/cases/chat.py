"""Latency that the servers add to a chat message while many teams play concurrently.

The two engines are a local fake that responds after a fixed time, which is subtracted. Everything else
counts: both websockets, the writes to disk, the calls to the engines, and this program's own delays.
"""

import asyncio
import gc
import json
import random
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack

import httpx
import numpy as np

from adequa.simulation.chat import Player, connect_player, get_line_text, load_script
from benchmarks.speed import meter
from benchmarks.speed.bench import Bench, Rows, cache_per_run, register_case
from benchmarks.speed.installation import HOST, Server, is_postgresql
from benchmarks.speed.load import Connection
from benchmarks.speed.meter import Usage
from benchmarks.speed.results import Feature, format_duration
from benchmarks.speed.studies import ServedStudy

_ENGINE_SECONDS = 0.2
_MESSAGES_PER_TRIAL = 8
# Teams, the mean seconds between a team's messages, and the seconds of play.
_LOAD_SETTINGS = {"small": (5, 0.2, 3), "large": (200, 6, 10)}


async def _serve_fake_engine(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while headers := await reader.readuntil(b"\r\n\r\n"):
            length = int(re.search(rb"(?i)content-length: (\d+)", headers)[1])
            texts = json.loads(await reader.readexactly(length))["q"]
            await asyncio.sleep(_ENGINE_SECONDS)
            body = json.dumps({"translatedText": [text.upper() for text in texts]}).encode()
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body))
    except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
        writer.close()


async def _play_team(
    pair: list[Player], rng: random.Random, mean_interval: float, deadline: float
) -> list[float]:
    """Play until `deadline` and return the added latency of each message.

    Teams start at different points of a trial, so that picks and new trials are part of the load.
    """
    remaining_messages, latencies = rng.randint(1, _MESSAGES_PER_TRIAL), []
    while (delay_seconds := rng.expovariate(1 / mean_interval)) + time.monotonic() < deadline:
        await asyncio.sleep(delay_seconds)
        (writer, reader), text = rng.sample(pair, 2), get_line_text(rng.choice(load_script())[0], "en")
        start_time = time.monotonic()
        message = await writer.send_message(reader, "say", text=text)
        latencies.append(time.monotonic() - start_time - _ENGINE_SECONDS)
        if rng.random() < 0.3:
            await reader.send_move("view", sequence=message["sequence"])
        if not (remaining_messages := (remaining_messages - 1) % _MESSAGES_PER_TRIAL):
            trial = writer.state["trial"]
            await (writer if writer.state["asks"] else reader).send_move("pick", trial=trial, picture=0)
            for player in pair:
                await player.send_move("continue", trial=trial)
            for player in pair:
                await player.wait_for_trial(trial + 1)
    return latencies


async def _run_session(
    bench: Bench, size: str, servers: list[Server], paths: list[str], engine_socket: socket.socket
) -> tuple[Usage, list[float]]:
    _, mean_interval, seconds = _LOAD_SETTINGS[size]
    async with AsyncExitStack() as stack:
        stack.callback(
            (await asyncio.start_server(_serve_fake_engine, sock=engine_socket, backlog=1024)).close
        )
        stack.callback((connection := Connection(servers[0].port)).close)
        players = []
        for number, path in enumerate(paths):
            connection.post(f"{path}/consent", {"agree": True})
            connection.post(f"{path}/instructions", {})
            player_context = connect_player(servers[number % len(servers)].url, path.rpartition("/")[2])
            players.append(await stack.enter_async_context(player_context))
        pairs = [players[start : start + 2] for start in range(0, len(players), 2)]
        for pair in pairs:
            for player, language in zip(pair, ("de", "en"), strict=True):
                await player.send_move("join", language=language)
            await pair[0].wait_for_trial(1)
        # A garbage collection here would pause all the simulated browsers and engines.
        gc.disable()
        stack.callback(gc.enable)
        deadline = time.monotonic() + bench.scale_seconds(seconds)
        with meter.measure_processes(*(server.pid for server in servers)) as usage:
            team_coroutines = (
                _play_team(pair, random.Random(f"{bench.seed}:{team_index}"), mean_interval, deadline)
                for team_index, pair in enumerate(pairs)
            )
            return usage, [
                latency
                for team_latencies in await asyncio.gather(*team_coroutines)
                for latency in team_latencies
            ]


@cache_per_run
def _run_chat_load(bench: Bench, size: str) -> tuple[ServedStudy, Feature]:
    installation, team_count = bench.add_installation(), _LOAD_SETTINGS[size][0]
    with ExitStack() as stack:
        engine_socket = stack.enter_context(socket.create_server((HOST, 0)))
        table = f'type = "libretranslate"\nurl = "http://{HOST}:{engine_socket.getsockname()[1]}"\n'
        (installation.home / "engines.toml").write_text(f"[a]\n{table}[b]\n{table}")
        options = ["--kind", "chat", "--engine", "a", "--engine", "b", "--set", 'conditions=["multiple"]']
        study = installation.create_study("chat", *options)
        invitations = installation.run_json_command("invite", study.name, "--count", 2 * team_count)[
            "invitations"
        ]
        paths = [httpx.URL(invitation["link"]).path for invitation in invitations]
        servers = [bench.enter_context(installation.run_server())]
        if is_postgresql():
            servers.append(stack.enter_context(installation.run_server()))
        # On a thread, because an open browser keeps an event loop in this one.
        executor = stack.enter_context(ThreadPoolExecutor(1))
        usage, latencies = executor.submit(
            asyncio.run, _run_session(bench, size, servers, paths, engine_socket)
        ).result()
    description = f"{team_count} teams, {len(latencies):,} messages"
    note = "added to a message: median {}, p95 {}, p99 {}".format(
        *map(format_duration, np.percentile(latencies, [50, 95, 99]))
    )
    name = "chat relay" + ", partners on two servers" * is_postgresql()
    return ServedStudy(study, servers[0], description), Feature(name, "websocket", description, usage, note)


def get_chat_study(bench: Bench, size: str) -> ServedStudy:
    return _run_chat_load(bench, size)[0]


@register_case("chat relay", small="small", large="large")
def measure_relay(bench: Bench, size: str) -> Rows:
    yield _run_chat_load(bench, size)[1]
