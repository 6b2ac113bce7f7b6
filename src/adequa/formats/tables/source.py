"""Reads an input file, given as a path or an upload, as bytes, text, lines or TOML settings."""

import codecs
import io
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from itertools import islice
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import chardet

from adequa.errors import InputError, LimitError, Message, Setting
from adequa.formats.tables.garbled_text import check_no_stray_bytes, check_text_not_garbled
from adequa.limits import MAX_FILE_BYTES, MAX_NESTING, MAX_SETTINGS_BYTES

P = ParamSpec("P")
T = TypeVar("T")

# Encodings that editors and spreadsheets write. Escape-based ones are excluded: plain text can match them.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))),
    *("gb18030", "big5", "euc-jp", "koi8-r", "mac-roman"),
)
# chardet ranks code pages on the first 16 KB of its input, and no argument changes that. Group 1 is a block
# of its input; the rest of the match is the interior of a long ASCII run, which is equal in all code pages.
_DETECTOR_BLOCK = re.compile(rb"(?s)(.{1,64})(?:(?<=[\t\n\r -~]{2})[\t\n\r -~]{128}(?=[\t\n\r -~]{64}))*+")
_DETECTOR_BYTES = 16_384
_ENCODING_OVERRIDE: ContextVar[str | None] = ContextVar("encoding", default=None)
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_CHUNK_BYTES = 1 << 20
_HEAD_BYTES = 200_000
_KEY_PART = r"""(?:[A-Za-z0-9_-]++|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')"""
_DEEP_KEY = re.compile(rf"(?m)(?:^[ \t]*\[{{0,2}}|[{{,])(?:[ \t]*+{_KEY_PART}[ \t]*+\.){{{MAX_NESTING + 1}}}")


@dataclass(frozen=True)
class Upload:
    """An input file in memory.

    `sheet` selects a workbook's sheet, `ignored` lists columns to drop, and `encoding` overrides the detected
    encoding of a text file. `lines` holds the segments of a list, which may contain line breaks.
    """

    name: str
    content: bytes = field(repr=False)
    sheet: str | None = None
    ignored: tuple[str, ...] = ()
    encoding: str | None = None
    lines: tuple[str, ...] | None = field(default=None, repr=False)

    @classmethod
    def from_lines(cls, name: str, lines: Iterable[str]) -> "Upload":
        texts = tuple(lines)
        return cls(name, "".join(f"{text}\n" for text in texts).encode(), encoding="utf-8", lines=texts)


@dataclass(frozen=True)
class DecodedFile:
    """A text file transcoded to UTF-8 bytes, which Polars parses without a copy.

    A `str` could take four times the memory.
    """

    name: str
    utf8: bytes = field(repr=False)
    ignored: tuple[str, ...] = ()
    guessed_code_page: str | None = None
    encoding: str | None = None  # the caller's override, as in Upload

    def get_text_as_declared(self, encoding: str | None) -> str:
        """Return the text, decoded as the file's declared `encoding` if its code page was only guessed."""
        if encoding and self.guessed_code_page:
            with suppress(LookupError, UnicodeError):
                return self.text.encode(self.guessed_code_page).decode(encoding)
        return self.text

    @property
    def text(self) -> str:
        return self.utf8.decode()

    @property
    def head(self) -> str:
        """The start of the text, which is enough to detect the file's format."""
        return decode_head(self.utf8)


Source = str | os.PathLike[str] | Upload


def get_source_name(source: Source) -> str:
    """Return the name of `source` for use in messages."""
    if isinstance(source, Upload):
        return source.name
    name = os.fspath(source)
    with suppress(UnicodeError):  # under an ASCII locale, a UTF-8 argument arrives as surrogate escapes
        return name.encode(errors="surrogateescape").decode()
    return name


def read_bytes(source: Source, limit: int = MAX_FILE_BYTES) -> bytes:
    name = get_source_name(source)
    content = source.content if isinstance(source, Upload) else _read_file(name, limit)
    if content is None or len(content) > limit:
        raise LimitError(f"{name} is larger than the limit of {limit // 1024**2:,} MB. Split it into parts.")
    if not content:
        raise InputError(f"{name} is empty. Check that it was saved.")
    return content


def resolve_path(name: str | os.PathLike[str]) -> Path:
    """Return `name` as a Path with "~" expanded. If the locale cannot encode `name`, UTF-8 is used."""
    path = os.path.expanduser(name)  # noqa: PTH111 (Path.expanduser fails on Excel's "~$" names)
    try:
        os.fsencode(path)
    except UnicodeEncodeError:
        path = os.fsdecode(path.encode(errors="surrogateescape"))
    return Path(path)


def _read_file(name: str, limit: int) -> bytes | None:
    path = resolve_path(name)
    try:
        if path.is_dir():
            raise InputError(f"{name} is a folder. Name a file in it.")
        size = path.stat().st_size
        if size > limit:
            return None
        with path.open("rb") as file:
            return file.read(size or limit + 1)  # a pipe has no size
    except FileNotFoundError:
        raise InputError(f"{name} does not exist. Check the name and the folder.") from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.") from None


def decode_head(utf8: bytes) -> str:
    return utf8[:_HEAD_BYTES].decode(errors="ignore")


def read_text(source: Source, limit: int = MAX_FILE_BYTES) -> str:
    return decode_text(get_source_name(source), read_bytes(source, limit), get_encoding_override(source)).text


def get_encoding_override(source: object = None) -> str | None:
    return (source.encoding if isinstance(source, Upload | DecodedFile) else None) or _ENCODING_OVERRIDE.get()


def is_mojibake_allowed(override: str | None) -> bool:
    """Return whether the encoding `override` is a Unicode encoding, which disables the mojibake check."""
    return override is not None and validate_encoding(override).startswith("utf")


@contextmanager
def use_encoding(encoding: str | None) -> Iterator[None]:
    """Set the encoding of all data files that are read in this context. None keeps the current setting."""
    token = _ENCODING_OVERRIDE.set(validate_encoding(encoding) if encoding else _ENCODING_OVERRIDE.get())
    try:
        yield
    finally:
        _ENCODING_OVERRIDE.reset(token)


def apply_encoding_argument(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate `function` so that it runs under `use_encoding` with its keyword argument `encoding`."""

    @wraps(function)
    def run_with_encoding(*args: P.args, **kwargs: P.kwargs) -> T:
        with use_encoding(str(kwargs.get("encoding") or "")):
            return function(*args, **kwargs)

    return run_with_encoding


def validate_encoding(encoding: str) -> str:
    """Return Python's name for `encoding`. Raises InputError unless it is a text encoding."""
    try:
        "a".encode(encoding)
        return codecs.lookup(encoding).name
    except (LookupError, ValueError):
        raise InputError(
            f"{encoding!r} is not a known encoding. Use a name such as utf-8, cp1252 or gb18030."
        ) from None


def decode_text(name: str, content: bytes, override: str | None = None) -> DecodedFile:
    """Decode `content` as `override`, or as chardet detects if `override` is None or there is a byte order
    mark.

    Raises InputError if `content` is binary, blank, invalid in that encoding, or garbled.
    """
    is_detected = not override or content.startswith(_BYTE_ORDER_MARKS)
    encoding = _detect_encoding(content) if is_detected else override
    if encoding is None:
        raise InputError(f"{name} is not a text file. Save it as UTF-8 text.")
    encoding = validate_encoding(encoding)
    code_page = encoding if is_detected and not encoding.startswith(("ascii", "utf")) else None
    file = DecodedFile(name, _transcode_to_utf8(name, content, encoding), (), code_page, override)
    if not file.head.strip() and not file.text.strip():
        raise InputError(f"{name} is empty. Check that it was saved.")
    if code_page:
        check_no_stray_bytes(name, content)
    if not is_mojibake_allowed(override):
        check_text_not_garbled(name, file.utf8)
    return file


def _detect_encoding(content: bytes) -> str | None:
    blocks = islice(_DETECTOR_BLOCK.finditer(content), _DETECTOR_BYTES // 64 + 1)
    data = b"".join(block[1] for block in blocks)
    return chardet.detect(data, max_bytes=_DETECTOR_BYTES, include_encodings=_ENCODINGS)["encoding"]


def _transcode_to_utf8(name: str, content: bytes, encoding: str) -> bytes:
    """Convert `content` to UTF-8 in chunks, since a whole `str` can take four times the memory."""
    chunks = (content[start : start + _CHUNK_BYTES] for start in range(0, len(content), _CHUNK_BYTES))
    utf8 = io.BytesIO()
    try:
        for text in codecs.iterdecode(chunks, encoding):
            utf8.write(text.encode())
    except UnicodeError as error:
        unread = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
        line = utf8.getvalue().count(b"\n") + unread.count(b"\n") + 1
        raise InputError(
            Message(
                f"{name}, line {line}: this is not {encoding} text. Save it as UTF-8, or name its encoding ",
                Setting("encoding", preposition="with"),
                ".",
            )
        ) from None
    return utf8.getvalue()


def split_lines(text: str) -> list[str]:
    """Split `text` into lines but, unlike `str.splitlines`, not at U+2028, a form feed or a stray CR."""
    return normalize_newlines(text).removesuffix("\n").split("\n")


def normalize_newlines(text: str) -> str:
    """Convert line endings to LF. A lone CR is a line ending only if `text` contains no LF."""
    if "\r" not in text:
        return text
    return re.sub(r"\r\r?\n|\r\Z", "\n", text) if "\n" in text else text.replace("\r", "\n")


def read_lines(source: Source) -> list[str]:
    if isinstance(source, Upload) and source.lines is not None:
        return list(source.lines)
    return split_lines(read_text(source))


def read_toml(source: Source) -> dict[str, Any]:
    # An encoding override describes the data files, and not the settings that name them.
    text = decode_text(get_source_name(source), read_bytes(source, MAX_SETTINGS_BYTES)).text
    return parse_toml(get_source_name(source), text)


def parse_toml(name: str, text: str) -> dict[str, Any]:
    text = normalize_newlines(text)
    if _DEEP_KEY.search(text):  # tomllib would take quadratic time and memory
        raise build_nesting_error(name)
    try:
        settings = tomllib.loads(text)
    except ValueError as error:
        raise InputError(
            f"{name} is not valid TOML: {error}. Use plain spaces, and put text in straight quotes and a "
            "Windows path in single ones."
        ) from None
    except RecursionError:
        raise build_nesting_error(name) from None
    check_nesting(settings, name)
    return settings


def build_nesting_error(location: str) -> LimitError:
    return LimitError(f"{location}: values are nested deeper than the limit of {MAX_NESTING} levels.")


def check_nesting(value: object, location: str) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        nested = [each for each in level if isinstance(each, dict | list)]
        if not nested:
            return
        level = [inner for each in nested for inner in (each.values() if isinstance(each, dict) else each)]
    raise build_nesting_error(location)
