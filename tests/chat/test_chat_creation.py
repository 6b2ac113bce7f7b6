"""Creating a chat study with built-in or custom pictures."""

import io
import json
import random
import shutil
import zipfile
from importlib.resources import files
from pathlib import Path

import pytest
import stamina
from helpers.chat import ENGINES, EXAMPLE_STUDY_PATH, create_team, make_chat
from helpers.requester_client import Requester, create_anonymous_client
from helpers.studies import require_dependency
from PIL import Image
from typer.testing import CliRunner

from adequa.cli import creation
from adequa.errors import InputError
from adequa.formats.tables.source import Upload
from adequa.reports.chat.transcripts import REPAIRS
from adequa.studies.definition import build_definition
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.chat import drawings, pictures, spec
from adequa.studies.study import find_study

pytestmark = pytest.mark.usefixtures("engines")


def build_png(shade):
    Image.new("L", (4, 3), shade).save(out := io.BytesIO(), "PNG")
    return out.getvalue()


FILES = {f"photos/triad {n // 3}/{n}.PNG": build_png(n) for n in range(9)}
IGNORED_FILES = {
    "photos/.DS_Store": b"x",
    "__MACOSX/photos/._0.PNG": b"x",
    "photos/triad 0/Thumbs.db": b"x",
    "LICENSE": b"x",
}


def build_zip(entries):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return Upload("photos.zip", out.getvalue())


def test_session_repeats_no_drawing(store):
    with store.read() as connection:
        session = [pictures.select_trial_pictures(connection, 0, "seed", trial) for trial in range(1, 27)]
    assert len({url for trial_urls in session for url in trial_urls}) == 26 * 9


def test_builtin_drawings_are_distinct():
    assert len({drawings.render_svg(n) for n in range(3 * drawings.TRIAD_COUNT)}) == 26 * 9


def test_each_trial_has_three_themes(store):
    with store.read() as connection:
        session = [pictures.select_trial_pictures(connection, 0, "seed", trial) for trial in range(1, 27)]
    for trial_urls in session:
        assert len({drawings.generate_scenes()[int(Path(url).stem)].theme for url in trial_urls}) == 3


def test_triad_order_depends_on_seed():
    assert drawings.shuffle_triads(random.Random(1)) != drawings.shuffle_triads(random.Random(2))


def test_zip_gives_same_triads_as_directory(tmp_path):
    for name, content in (FILES | IGNORED_FILES).items():
        (tmp_path / "p" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "p" / name).write_bytes(content)
    assert (
        pictures.read_triads(tmp_path / "p").rows()
        == pictures.read_triads(build_zip(FILES | IGNORED_FILES)).rows()
    )
    options = ("--pair", "en-es", "--engine", ENGINES[0], "--pictures", str(tmp_path / "p"))
    assert "3 triads" in CliRunner().invoke(creation.app, ["new", "own", "--kind", "chat", *options]).output


def test_rating_study_rejects_pictures_option(tmp_path):
    (tmp_path / "p").mkdir()
    with pytest.raises(InputError, match="rating study has no use for --pictures"):
        build_definition(InputFiles(files={"pictures": tmp_path / "p"}), {})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"photos/triad 1/more.png": build_png(99)}, "'photos/triad 1' has 4"),
        ({"photos/triad 0/0.PNG": build_png(1)}, "with copies"),
        ({"photos/triad 0/0.PNG": build_png(8)}, "in two triads"),
        ({"photos/triad 0/0.PNG": b"<svg onload=alert(1)>"}, "0.PNG is not a picture"),
        ({f"many/{n}.png": b"x" for n in range(3000)}, "past the limit"),
    ],
)
def test_invalid_picture_error_names_file(change, message):
    with pytest.raises(InputError, match=message):
        pictures.read_triads(build_zip(FILES | change))


def test_form_creates_playable_chat_with_uploaded_pictures(store, server):
    owner = Requester(server, store)
    assert ENGINES[0] in owner.get_text("/new", kind="chat")
    fields = {"kind": "chat", "name": "own", "source_language": "English", "target_language": "Spanish"}
    fields |= {"condition": ["multiple"], "free_chat": "false", "trials": "4"}
    assert "needs a translation engine" in owner.post_and_get_error("/new", **fields)
    fields["engine"] = list(ENGINES)
    assert "neither a folder nor a zip" in owner.post_and_get_error(
        "/new", [("pictures", Upload("a.zip", b"x"))], **fields
    )
    owner.submit_form("/new", [("pictures", build_zip(FILES))], **fields)
    study = find_study(store, "own")
    assert (study.size, study.spec.task_size, study.spec.screening) == (6, 6, False)
    asker = next(participant for participant in create_team(server, study) if participant.state["asks"])
    assert {create_anonymous_client(server).get(url).content for url in asker.state["pictures"]} == set(
        FILES.values()
    )
    owner.submit_form("/studies/own/chat/invite", teams="1")
    page = owner.get_text("/studies/own")
    assert "Team 2 p4 Spanish" in page
    assert "Each team plays 6 trials" in page


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"engines": []}, "needs a translation engine"),
        ({"engines": ENGINES[:1]}, "at least two engines"),
        ({"engines": ["nope", ENGINES[0]]}, "no engine 'nope'"),
        ({"pair": "en-en"}, "two different languages"),
        ({"max_total": 3}, "a team needs 4"),
        ({"trials": "many"}, "trials"),
    ],
)
def test_invalid_chat_settings_are_rejected(store, settings, message):
    with pytest.raises(InputError, match=message):
        make_chat(store, **settings)


def test_engine_that_rejects_the_language_pair_fails_at_creation(store, engines):
    engines[ENGINES[1]] = lambda text: None
    with pytest.raises(InputError, match=f"'{ENGINES[1]}' cannot serve"):
        make_chat(store)


def test_unavailable_engine_produces_warning(engines):
    engines[ENGINES[1]] = lambda text: 1 / 0
    with stamina.set_testing(True):
        [warning] = build_definition(
            InputFiles(), {"kind": "chat", "pair": "en-es", "engines": ENGINES}
        ).warnings
    assert f"do without '{ENGINES[1]}'" in warning


def test_example_chat_study_is_valid():
    require_dependency(shutil.which("apertium"), "Apertium")
    definition = build_definition(InputFiles(EXAMPLE_STUDY_PATH), {})
    assert (definition.spec.engines, definition.warnings) == (("apertium", "apertium@ca"), [])


def test_every_language_defines_all_repair_messages():
    directory = files("adequa.web") / "static/participant/strings"
    strings = {
        tag: json.loads((directory / f"chat.{tag}.json").read_text("utf-8")) for tag in spec.REPAIR_LANGUAGES
    }
    assert tuple(strings["en"]["chat.repairs"]) == REPAIRS
    for language_strings in strings.values():
        assert (language_strings.keys(), len(set(language_strings["chat.repairs"]))) == (
            strings["en"].keys(),
            spec.REPAIR_MESSAGE_COUNT,
        )
