"""Audit and consensus at their limits: refusals, memory, processes, progress and the size of reports."""

import random
import signal
import subprocess
import sys
from html import unescape
from xml.etree import ElementTree

import polars as pl
import pytest
from helpers.studies import run_subprocess

from adequa.errors import LimitError
from adequa.library.audit import audit
from adequa.library.consensus import consensus
from adequa.progress import use_progress_listener
from adequa.reports.translation.audit_charts import draw_audit_figures
from adequa.reports.translation.consensus_diagrams import draw_diagrams
from adequa.text import batches, pairwise_scores
from adequa.text.consensus import alignment, candidates
from adequa.text.consensus.candidates import MAX_CHARS, MAX_COHORT_SIZE

HAN = [chr(0x4E00 + number) for number in range(40)]
INJECTION_PAYLOADS = [
    "</text><script>a</script>",
    '"><img src=x onerror=a>',
    "]]>&amp;{{7*7}}",
    "'\\\"\x1b\u202e",
]


def build_table(rows):
    return pl.DataFrame(rows, schema=["segment", "translator", "text"], orient="row")


def run_script(directory, source):
    (directory / "script.py").write_text(source, encoding="utf-8")
    command = [sys.executable, "-W", "error::UserWarning", "script.py"]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=300, check=False)
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


@pytest.mark.parametrize("work", [audit, consensus])
def test_oversized_input_is_rejected_before_processing(work, monkeypatch):
    monkeypatch.setattr(candidates, "MAX_PAIRS", 5)
    for rows, message in [
        ([("1", f"t{n}", "a") for n in range(MAX_COHORT_SIZE + 1)], "limit of 200 translations"),
        ([("1", "ann", "a" * (MAX_CHARS + 1))], "limit of 5,000 characters"),
        ([(segment, translator, "a") for segment in "12" for translator in "xyz"], "6 pairs to compare"),
    ]:
        stages = []
        with (
            use_progress_listener(lambda stage, _, index_by_source=stages: index_by_source.append(stage)),
            pytest.raises(LimitError, match=message),
        ):
            work(build_table(rows))
        assert "Checking translations" not in stages


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory and sets its limits")
def test_longest_texts_of_one_repeated_mark_stay_under_a_cap(tmp_path):
    rows = [("1", f"t{n}", "a" + "!" * (MAX_CHARS - 1 - n)) for n in range(40)]
    build_table(rows).write_csv(tmp_path / "marks.csv")
    stdout = run_script(
        tmp_path,
        """
import resource, adequa
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
print(adequa.consensus("marks.csv").segments["text"][0][:4], adequa.audit("marks.csv").translators.height)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
""",
    ).split()
    assert stdout[:2] == ["a!!!", "40"]
    assert int(stdout[2]) < 600 * 1024


def test_only_text_prefixes_of_a_huge_segment_are_compared(monkeypatch):
    rows = build_table([("1", "ann", "a b c d e"), ("1", "bo", "a x c y z")])
    assert audit(rows).translations["divergence"].to_list() == [3, 3]
    monkeypatch.setattr(pairwise_scores, "MAX_COMPARED_LENGTH", 6)
    assert audit(rows).translations["divergence"].to_list() == [1, 1]


def test_only_the_central_wordings_of_a_huge_segment_are_aligned(monkeypatch):
    texts = ["a b c x", "a b y d", "a z c d", "w " * 9]
    monkeypatch.setattr(alignment, "MAX_ALIGNMENT_STEPS", 12 * 4)
    result = consensus(build_table([("1", text, text) for text in texts]), method="lattice")
    assert result.segments["text"][0] == "a b c d"
    assert alignment.truncate_to_alignment_limit(["abcd"] * 5) == ["abcd"] * 3


def test_process_pool_works_in_each_calling_context(tmp_path):
    rng = random.Random(0)
    words = ["the", "old", "dog", "sleeps", "here", "now"]
    rows = [(str(n), translator, " ".join(rng.sample(words, 5))) for n in range(40) for translator in "xyz"]
    build_table(rows).write_csv(tmp_path / "crowd.csv")
    stdout = run_script(
        tmp_path,
        """
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
import adequa, joblib
from polars.testing import assert_frame_equal
from adequa.text import batches

print("started")
works = [lambda: adequa.consensus("crowd.csv").segments, lambda: adequa.audit("crowd.csv").translators]
alone = [work() for work in works]
assert not multiprocessing.active_children()
batches.BATCH_BYTES, batches.MIN_PARALLEL_BYTES = 2000, 0

multiprocessing.current_process().daemon = True
assert_frame_equal(works[0](), alone[0])
assert not multiprocessing.active_children()
multiprocessing.current_process().daemon = False

with ThreadPoolExecutor(2) as threads:
    for expected, found in zip(alone, threads.map(lambda work: work(), works)):
        assert_frame_equal(found, expected)
assert multiprocessing.active_children() or joblib.cpu_count() == 1
""",
    )
    assert stdout == "started\n"


def test_servers_worker_process_does_not_wait_for_the_idle_pool_to_end(tmp_path):
    script = """
import multiprocessing

def serve():
    import polars as pl
    from adequa.text import batches

    batches.BATCH_BYTES, batches.MIN_PARALLEL_BYTES, batches._IDLE_TIMEOUT_SECONDS = 1, 0, 400
    rows = pl.DataFrame({"segment": ["1", "2"], "text": "a"})
    print(batches.map_batches("Turning", pl.DataFrame.reverse, rows).equals(rows))

if __name__ == "__main__":
    multiprocessing.get_context("spawn").Process(target=serve).start()
"""
    assert run_script(tmp_path, script) == "True\n"


def test_pool_ends_when_its_parent_is_killed(tmp_path):
    """The pool inherits the script's output, which closes only when all its processes have ended."""
    script = """
import os, signal, time, joblib
import polars as pl
from adequa.text import batches

def work(rows, parent=os.getpid()):
    if os.getppid() == parent:
        os.kill(parent, signal.SIGKILL)
    time.sleep(40)

joblib.cpu_count = lambda: 2
batches.BATCH_BYTES, batches.MIN_PARALLEL_BYTES, batches._IDLE_TIMEOUT_SECONDS = 1, 0, 40
batches.map_batches("Waiting", work, pl.DataFrame({"segment": ["1", "2"], "text": "a"}))
"""
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, timeout=30)
    assert process.returncode == -signal.SIGKILL


@pytest.mark.parametrize(("name", "advice"), [("audit", "translators.xlsx"), ("consensus", "corpus.tsv")])
def test_terminal_output_is_truncated_with_notice(name, advice, tmp_path):
    build_table([(str(n // 2), f"t{n}", f"It is {n}.") for n in range(1000)]).write_csv(
        tmp_path / "crowd.csv"
    )
    displayed = run_subprocess(name, tmp_path / "crowd.csv")
    assert len(displayed) < 10_000
    assert advice in displayed


def test_progress_runs_from_zero_to_one(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 200)
    progress_calls = []
    with use_progress_listener(lambda *arguments: progress_calls.append(arguments)):
        consensus(build_table([(str(n), translator, "It rains.") for n in range(8) for translator in "xy"]))
    shares = [share for stage, share in progress_calls if stage == "Composing sentences"]
    assert shares == sorted(shares)
    assert (shares[0], shares[-1], len(shares) > 2) == (0, 1, True)


def test_large_reports_are_truncated_with_notice(tmp_path):
    rng = random.Random(0)

    def draw_text(length):
        return "".join(rng.choices([*HAN, "<", "&"], k=length))

    translators = [f"{number}{draw_text(300)}" for number in range(600)]
    rows = [
        (f"one{n}", translator, draw_text(400), draw_text(400)) for n, translator in enumerate(translators)
    ]
    rows += [
        (f"many{n}", translator, draw_text(130), "") for n in range(12) for translator in translators[:12]
    ]
    translation_table = pl.DataFrame(rows, ["segment", "translator", "text", "mt"], orient="row")
    results = {
        "-o corpus.tsv": consensus(translation_table),
        "-o translators.csv": audit(translation_table.with_columns(pasted=1.0)),
    }
    size = 0
    for advice, result in results.items():
        result.write_report(tmp_path / "report.html")
        page = (tmp_path / "report.html").read_bytes()
        assert page.count(advice.encode()) >= 2
        size += len(page)
    assert size < 1_000_000  # a study's report holds both


@pytest.mark.parametrize("payload", INJECTION_PAYLOADS)
def test_lattice_escapes_user_text(payload):
    images = draw_diagrams([(payload, payload, 0.6), ("bo", "plain", 0.4)], payload, "en")
    for svg in (images.alignment, images.lattice):
        root = ElementTree.fromstring(svg)
        assert {element.tag.partition("}")[2] for element in root.iter()} <= {
            "svg",
            "g",
            "path",
            "text",
            "circle",
        }
        assert set(payload) - set(" \x1b\u202e") <= set("".join(root.itertext()))
        assert not set("\x1b\u202e") & set(unescape(svg))


def test_audit_charts_escape_user_names():
    names = ["<script>", "\"]+'&{a}", "\\\x1b", "</text>"]
    displayed = set()
    for pair in (names[:2], names[2:]):
        rows = build_table(
            [
                (str(n), translator, f"it is {n} {index}")
                for n in range(3)
                for index, translator in enumerate(pair)
            ]
        )
        root = ElementTree.fromstring(draw_audit_figures(audit(rows))[-1].svg)
        assert not [element for element in root.iter() if element.tag.endswith("script")]
        displayed |= {text.split()[0] for text in root.itertext()}
    assert {"<script>", "\"]+'&{a}", "\\\\x1b", "</text>"} <= displayed
