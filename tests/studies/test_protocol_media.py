"""Images, audio and video as sources."""

import io
import random
import wave

import httpx
import pytest
from helpers.studies import Rater, make_study

from adequa.errors import InputError
from adequa.formats.tables.source import Upload
from adequa.studies import management
from adequa.studies.input_files import InputFiles


def build_wav():
    content = io.BytesIO()
    with wave.open(content, "wb") as audio:
        audio.setparams((1, 1, 8000, 0, "NONE", ""))
        audio.writeframes(random.Random(0).randbytes(600_000))
    return content.getvalue()


def build_media_table(path):
    return Upload("items.csv", f"source,media,system,translation\nx,{path},A,One\nx,{path},B,Two\n".encode())


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_deduplicated_recording_supports_range_requests(store, server, database):
    audio = build_wav()
    study = make_study(
        store, InputFiles(build_media_table("clips\\a.wav"), uploads={"a.wav": Upload("a.wav", audio)})
    )
    first, second = (item["media"] for item in Rater(server, study.link).join().items)
    assert first == second
    assert first["kind"] == "audio"

    with httpx.Client(base_url=server, trust_env=False) as client:
        full_response = client.get(first["url"])
        assert (full_response.content, full_response.headers["content-type"]) == (audio, "audio/wav")
        for byte_range, part in [
            ("262100-524300", audio[262100:524301]),
            ("-5", audio[-5:]),
            ("7-", audio[7:]),
        ]:
            response = client.get(first["url"], headers={"range": f"bytes={byte_range}"})
            assert (response.status_code, response.content) == (206, part)
        assert response.headers["content-range"] == f"bytes 7-{len(audio) - 1}/{len(audio)}"
        assert client.get(first["url"], headers={"range": "bytes=900000-"}).status_code == 416
        management.delete_study(store, study)
        assert client.get(first["url"]).status_code == 404


def test_media_is_associated_with_segment(store, server):
    uploads = {name: Upload(name, build_wav() + name.encode()) for name in ("a.wav", "b.wav")}

    def build_inputs(*rows):
        return InputFiles(Upload("items.csv", "\n".join(rows).encode()), uploads=uploads)

    def group_by_recording(study):
        items = Rater(server, study.link).join().items
        urls = {item["translation"]: item["media"]["url"] for item in items}
        return {"".join(sorted(text for text in urls if urls[text] == url)) for url in urls.values()}

    wide_study = make_study(
        store, build_inputs("segment,source,Media,A,B", "1,Listen,a.wav,a,b", "2,Listen,b.wav,c,d")
    )
    management.add_study_items(
        store, wide_study, build_inputs("segment,source,system,translation", "1,Listen,C,e")
    )
    assert group_by_recording(wide_study) == {"abe", "cd"}

    rows = ("Listen,a.wav,A,a", "Listen,,B,b", "Listen,b.wav,C,c", "Listen,b.wav,A,d")
    assert group_by_recording(
        make_study(store, build_inputs("source,media,system,translation", *rows), name="long")
    ) == {
        "ab",
        "cd",
    }
    with pytest.raises(InputError, match="differ under 'media'"):
        make_study(
            store, build_inputs("segment,source,media,system,translation", "1,x,a.wav,A,a", "1,x,b.wav,B,b")
        )


def test_only_safe_media_files_supplied_with_the_table_are_accepted(store, tmp_path):
    drawing = Upload("a.png", b'<svg xmlns="http://www.w3.org/2000/svg"></svg>')
    with pytest.raises(InputError, match="not a picture, sound or video"):
        make_study(store, InputFiles(build_media_table("a.png"), uploads={"a.png": drawing}))
    (tmp_path / "a.wav").write_bytes(build_wav())
    with pytest.raises(InputError, match="Upload that file together"):
        make_study(store, InputFiles(build_media_table(tmp_path / "a.wav")))
    with pytest.raises(InputError, match="and keep it beside the table"):
        make_study(store, InputFiles(build_media_table("https://example.org/a.wav")))
