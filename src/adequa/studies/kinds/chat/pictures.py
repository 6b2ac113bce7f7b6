"""Reads and stores custom pictures, from a directory or zip file with one subdirectory per triad."""

import io
import random
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

import filetype
import polars as pl
import sqlalchemy as sa

from adequa.errors import InputError, LimitError
from adequa.formats.tables.source import Source, Upload, get_source_name, read_bytes, resolve_path
from adequa.studies import media
from adequa.studies.kinds.chat import drawings
from adequa.studies.kinds.chat.tables import triads
from adequa.studies.store import Transaction

MAX_FILES = 3_000
MAX_UNPACKED_BYTES = 500 * 1024**2
TRIADS_PER_TRIAL = 3
SCHEMA = {"triad": pl.String, "content": pl.Binary}

_SYSTEM_FILE_NAMES = ("thumbs.db", "desktop.ini", "__macosx")


def read_triads(source: Source) -> pl.DataFrame:
    """Return a row of `SCHEMA` for each picture in `source`.

    Raises InputError unless there are at least three triads of distinct pictures, and LimitError past the
    size limits.
    """
    name = get_source_name(source)
    is_directory = not isinstance(source, Upload) and resolve_path(source).is_dir()
    by_directory: dict[str, list[bytes]] = defaultdict(list)
    for path, content in _read_directory(resolve_path(name)) if is_directory else _read_zip(source):
        # Text files, such as a README or a licence, are skipped.
        if filetype.is_image(content) or path.suffix.lower() not in (".txt", ".md", ".csv", ".toml", ""):
            if not filetype.is_image(content):
                raise InputError(f"{name}: {path} is not a picture. Use PNG, JPEG, GIF, WebP or AVIF.")
            by_directory[str(path.parent)].append(media.read_media(Upload(f"{name}: {path}", content)))
    for directory, pictures in by_directory.items():
        if len(pictures) != 3 or len(set(pictures)) != 3:
            location = "the top folder" if directory == "." else f"the folder {directory!r}"
            raise InputError(
                f"{name}: each subfolder is a triad of three different pictures, but {location} has "
                f"{len(pictures)}{'' if len(set(pictures)) == len(pictures) else ', with copies'}."
            )
    rows = [(directory, content) for directory, pictures in by_directory.items() for content in pictures]
    if len({content for _, content in rows}) < len(rows):
        raise InputError(f"{name}: a picture is in two triads. Keep it in one.")
    if len(by_directory) < TRIADS_PER_TRIAL:
        raise InputError(
            f"{name} has {len(by_directory)} subfolders of three pictures, and a trial needs three."
        )
    return pl.DataFrame(rows, SCHEMA, orient="row")


def store_triads(tx: Transaction, study_id: int, table: pl.DataFrame) -> tuple[int, int]:
    """Store the triads of `table`, skipping those with a picture that the study already has.

    Returns the numbers of stored and of skipped triads.
    """
    stored_urls = {url for triad in _load_triads(tx.connection, study_id) for url in triad}
    new_count, groups = 0, table.partition_by("triad")
    for triad in groups:
        urls = [media.store_media(tx, study_id, content)["url"] for content in triad["content"]]
        if stored_urls.isdisjoint(urls):
            tx.execute(sa.insert(triads), {"study_id": study_id, "pictures": urls})
            new_count += 1
    return new_count, len(groups) - new_count


def select_trial_pictures(connection: sa.Connection, study_id: int, seed: str, trial: int) -> list[str]:
    """Return the nine picture URLs of a trial.

    `seed` sets the team's order of triads, and no triad repeats while unused ones remain.
    """
    custom_triads = _load_triads(connection, study_id)
    epoch, index = divmod(trial - 1, (len(custom_triads) or drawings.TRIAD_COUNT) // TRIADS_PER_TRIAL)
    rng = random.Random(f"{seed}:{epoch}")
    order = rng.sample(custom_triads, len(custom_triads)) or drawings.shuffle_triads(rng)
    return [url for triad in order[index * TRIADS_PER_TRIAL :][:TRIADS_PER_TRIAL] for url in triad]


_SELECT_TRIADS = (
    sa.select(triads.c.pictures).where(triads.c.study_id == sa.bindparam("study")).order_by(triads.c.id)
)


def _load_triads(connection: sa.Connection, study_id: int) -> list[list[str]]:
    return list(connection.scalars(_SELECT_TRIADS, {"study": study_id}))


def _is_system_file(path: PurePosixPath) -> bool:
    return any(part.startswith(".") or part.lower() in _SYSTEM_FILE_NAMES for part in path.parts)


def _check_size(name: str, sizes: list[int]) -> None:
    if len(sizes) > MAX_FILES or sum(sizes) > MAX_UNPACKED_BYTES:
        raise LimitError(
            f"{name} is past the limit of {MAX_FILES:,} files and {MAX_UNPACKED_BYTES >> 20} MB."
        )


def _read_directory(directory: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    paths = (PurePosixPath(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file())
    file_paths = sorted(islice((path for path in paths if not _is_system_file(path)), MAX_FILES + 1))
    _check_size(str(directory), [(directory / path).stat().st_size for path in file_paths])
    return ((path, read_bytes(directory / path)) for path in file_paths)


def _read_zip(source: Source) -> Iterator[tuple[PurePosixPath, bytes]]:
    name = get_source_name(source)
    try:
        with zipfile.ZipFile(io.BytesIO(read_bytes(source, MAX_UNPACKED_BYTES))) as archive:
            entries = {
                PurePosixPath(e.filename.replace("\\", "/")): e for e in archive.infolist() if not e.is_dir()
            }
            file_paths = sorted(path for path in entries if not _is_system_file(path))
            _check_size(name, [entries[path].file_size for path in file_paths])
            # zipfile decompresses other methods without a bound, regardless of the declared size.
            if {entries[path].compress_type for path in file_paths} - {
                zipfile.ZIP_STORED,
                zipfile.ZIP_DEFLATED,
            }:
                raise InputError(f"{name} uses an unusual compression. Pack it as an ordinary zip file.")
            for path in file_paths:
                with archive.open(entries[path]) as file:
                    yield path, file.read(entries[path].file_size)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError):
        raise InputError(
            f"{name} is neither a folder nor a zip file that opens without a password."
        ) from None
