"""The parts that API requests share: files, lists of lines, paging and idempotency keys."""

import base64
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Header, Query, Request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from adequa import limits
from adequa.errors import InputError
from adequa.formats.tables.source import Upload
from adequa.studies import idempotency
from adequa.studies.input_files import InputFiles
from adequa.studies.spec import sanitize_text
from adequa.validation import IDEMPOTENCY_KEY_PATTERN
from adequa.web.api.access import CurrentHolder
from adequa.web.dependencies import get_store

T = TypeVar("T")

MAX_PAGE_SIZE = 1000

Name = Annotated[str, Field(min_length=1, max_length=limits.MAX_ID_CHARS), AfterValidator(sanitize_text)]


class RequestModel(BaseModel):
    model_config = ConfigDict(extra="forbid")


class File(RequestModel):
    """A file in any format that the commands read. `content` is in Base64."""

    name: Name
    content: Annotated[str, Field(json_schema_extra={"contentEncoding": "base64"})]

    def to_upload(self) -> Upload:
        """Return the decoded file. Raises InputError if `content` is not Base64."""
        try:
            return Upload(self.name, base64.b64decode(self.content, validate=True))
        except ValueError:
            raise InputError(f"The content of {self.name} is not valid Base64.", field="content") from None


Lines = list[str] | File


def to_upload(name: str, lines: Lines) -> Upload:
    return (
        lines.to_upload() if isinstance(lines, File) else Upload.from_lines(name, map(sanitize_text, lines))
    )


class Inputs(RequestModel):
    """Items as line-aligned texts or as tables, and their metric scores."""

    source: Lines | None = None
    systems: dict[Name, Lines] = {}
    reference: Lines | None = None
    documents: Lines | None = None
    items: Annotated[list[File], Field(description="Tables of items, or one study file.")] = []
    metrics: list[File] = []
    columns: Annotated[dict[Name, str], Field(description="The header of each role in the tables.")] = {}
    files: Annotated[dict[Name, File], Field(description="Further files by study-file key, such as mt.")] = {}
    attachments: Annotated[list[File], Field(description="Files that a table or a study file names.")] = []

    def to_input_files(self) -> InputFiles:
        tables = [file.to_upload() for file in self.items]
        source, reference, documents = (
            None if lines is None else to_upload(name, lines)
            for name, lines in (
                ("source", self.source),
                ("reference", self.reference),
                ("documents", self.documents),
            )
        )
        return InputFiles(
            table=tables[0] if tables else None,
            more_tables=tables[1:],
            source=source,
            systems={name: to_upload(name, lines) for name, lines in self.systems.items()},
            reference=reference,
            documents=documents,
            columns={role: sanitize_text(header) for role, header in self.columns.items()},
            files={key: file.to_upload() for key, file in self.files.items()},
            uploads={file.name: file.to_upload() for file in self.attachments},
            metrics=[file.to_upload() for file in self.metrics],
        )


@dataclass(frozen=True)
class Paging:
    offset: Annotated[int, Query(ge=0, le=2**31)] = 0
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)] = 100

    def select_page(self, rows: Sequence[T]) -> tuple[list[T], int, int | None]:
        """Return the requested `rows`, the number of all rows, and the next page's offset or None."""
        stop = self.offset + self.limit
        return list(rows[self.offset : stop]), len(rows), stop if stop < len(rows) else None


RequestedPage = Annotated[Paging, Depends()]
# Runs an operation that returns JSON data, unless the request's idempotency key already has a result.
RunOnce = Callable[[Callable[[], Mapping[str, Any]]], dict[str, Any]]


async def _build_runner(
    request: Request,
    holder: CurrentHolder,
    idempotency_key: Annotated[str | None, Header(pattern=IDEMPOTENCY_KEY_PATTERN)] = None,
) -> RunOnce:
    body = await request.body()

    def run_once(operation: Callable[[], Mapping[str, Any]]) -> dict[str, Any]:
        if idempotency_key is None:
            return dict(operation())
        digest = hashlib.sha256(request.url.path.encode() + body).hexdigest()
        result = idempotency.run_once(
            get_store(request), holder.requester.id, idempotency_key, digest, lambda: json.dumps(operation())
        )
        return dict(json.loads(result))

    return run_once


Idempotent = Annotated[RunOnce, Depends(_build_runner)]
