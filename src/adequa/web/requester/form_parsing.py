"""Parsing of the creation form into a study's settings and input files."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import zip_longest
from pathlib import PurePath
from typing import Any
from urllib.parse import parse_qsl

from starlette.datastructures import FormData, UploadFile

from adequa.errors import InputError
from adequa.formats.items.mapping import SYSTEMS
from adequa.formats.tables.mapping import IGNORE, join_headers, split_names
from adequa.formats.tables.source import Upload, parse_toml
from adequa.studies.definition import Definition, build_definition
from adequa.studies.input_files import InputFiles, is_study_file
from adequa.studies.kinds.registry import get_kind
from adequa.studies.roles import Role
from adequa.studies.spec import DEFAULT_SURVEY, StudySpec
from adequa.text.languages import get_language_name, parse_language
from adequa.web.dependencies import get_form_text
from adequa.web.requester.kinds import get_kind_pages

# The value of the `kind` field when an uploaded study file specifies the kind.
STUDY_FILE = "file"
# The value of a role's field that leaves the role without a column. No header starts with this character.
NO_COLUMN = "*"

_SUGGESTED_LANGUAGE_TAGS = (
    "af am ar az be bg bn bs ca cs cy da de el en es et eu fa fi fil fr ga gl gu ha he hi hr hu hy id ig "
    "is it ja ka kk km kn ko lo lt lv mk ml mn mr ms mt my nb ne nl pa pl ps pt pt-BR pt-PT ro ru si sk "
    "sl so sq sr sv sw ta te th tr uk ur uz vi xh yo yue zh zh-Hans zh-Hant zu"
)


@cache
def get_suggested_languages() -> dict[str, str]:
    """Return the language tags that the form suggests, keyed by English name. It accepts others too."""
    return dict(sorted((get_language_name(tag) or tag, tag) for tag in _SUGGESTED_LANGUAGE_TAGS.split()))


def parse_definition(form: FormData, role: Role) -> Definition:
    kind = get_form_text(form, "kind")
    if kind != STUDY_FILE:
        kind_settings = get_kind_pages(kind).parse_settings(form)
        settings = (
            _parse_common_settings(form, get_kind(kind).spec_class)
            | kind_settings
            | _parse_toml_settings(form)
            | {"kind": kind}
        )
        explicit_settings = {name: value for name, value in settings.items() if value is not None}
        return build_definition(replace(parse_input_files(form, kind), role=role), explicit_settings)
    uploads = {upload.name: upload for upload in _read_uploads(form, "files")}
    study_files = [upload for upload in uploads.values() if is_study_file(upload)]
    if len(study_files) != 1:
        raise InputError("Choose one study file (.toml), together with the files that it names.")
    return build_definition(
        InputFiles(study_files[0], role=role), _parse_common_settings(form, StudySpec), uploads
    )


def parse_input_files(form: FormData, kind: str) -> InputFiles:
    tables = _read_uploads(form, "items")
    if file := next(filter(is_study_file, tables), None):
        raise InputError(f"{file.name} is a study file. Choose “From a study file” under New study.")
    columns, ignored = _parse_mapping(form)
    tables = [replace(table, ignored=ignored) for table in tables]
    input_files = InputFiles(
        replace(tables[0], sheet=str(form.get("sheet") or "") or None) if tables else None,
        read_upload(form.get("source"), form),
        _read_system_uploads(form),
        read_upload(form.get("reference"), form),
        read_upload(form.get("documents"), form),
        columns,
        {name: upload for name in get_kind(kind).file_keys if (upload := read_upload(form.get(name), form))},
        {upload.name: upload for upload in _read_uploads(form, "media")},
        metrics=_read_uploads(form, "metrics"),
        more_tables=tables[1:],
    )
    return _add_vendor_uploads(input_files, form)


def _add_vendor_uploads(input_files: InputFiles, form: FormData) -> InputFiles:
    """Add each `vendor_files` upload under the `vendor_name` field that precedes it. Raises InputError."""
    files, name = [], ""
    for key, field in form.multi_items():
        if key == "vendor_name":
            name = str(field).strip()
        elif key == "vendor_files" and (upload := read_upload(field, form)):
            files.append((name, upload))
        elif key == "vendor_files" and name:
            raise InputError(f"Choose the files of the vendor {name!r}, or remove it.")
    if files and len(form.getlist("vendor_name")) == 1 and not name:
        return replace(input_files, table=files[0][1], more_tables=[upload for _, upload in files[1:]])
    if not all(name for name, _ in files):
        raise InputError("Give each vendor a name.")
    return input_files.add_vendor_files(files)


def _parse_mapping(form: FormData) -> tuple[dict[str, str], tuple[str, ...]]:
    """Return the column mapping (role to header) in `form`, and the headers of the columns to ignore."""
    ignored = [str(header) for header in form.getlist("present") if header not in form.getlist("kept")]
    fields = {
        key.removeprefix("column_"): get_form_text(form, key) for key in form if key.startswith("column_")
    }
    columns = {role: "" if header == NO_COLUMN else header for role, header in fields.items() if header}
    # The answer to a question about the mapping holds the `columns` of one `Reading`.
    answer = dict(parse_qsl(get_form_text(form, "answer"), keep_blank_values=True))
    ignored += split_names(answer.pop(IGNORE, ""))
    if "offered" in form and not (columns | answer).get("translation"):
        assigned = {*ignored, *columns.values()}
        selected_headers = [str(header) for header in form.getlist("ticked") if header not in assigned]
        columns[SYSTEMS] = join_headers(selected_headers)
    return columns | answer, tuple(ignored)


def parse_language_fields(source: str, target: str) -> str:
    """Return the language pair "source:target" as tags. `source` and `target` are language names or codes.

    Raises InputError if either is empty or invalid.
    """
    if not source or not target:
        raise InputError("Give both languages: the source and the target.")
    return f"{resolve_language_tag(source)}:{resolve_language_tag(target)}"


def split_nonblank_lines(text: object) -> list[str]:
    return [line.strip() for line in re.split(r"[\r\n]+", str(text)) if line.strip()]


def _read_uploads(form: FormData, name: str) -> list[Upload]:
    return [upload for field in form.getlist(name) if (upload := read_upload(field, form))]


def read_upload(field: object, form: FormData | None = None) -> Upload | None:
    """Read a file field. The `encoding` field of `form` overrides the detected encoding."""
    if isinstance(field, UploadFile) and field.filename:
        return Upload(
            field.filename, field.file.read(), encoding=get_form_text(form, "encoding") if form else None
        )
    return None


def _read_system_uploads(form: FormData) -> Mapping[str, Upload]:
    systems: dict[str, Upload] = {}
    named_fields = zip_longest(form.getlist("system_name"), form.getlist("system_file"), fillvalue="")
    for name_field, field in (*named_fields, *(("", field) for field in form.getlist("system_files"))):
        name, upload = str(name_field).strip(), read_upload(field, form)
        if upload is None:
            if name:
                raise InputError(f"Choose a file for the system {name!r}, or remove it.")
            continue
        name = name or PurePath(upload.name).stem
        if name in systems:
            raise InputError(f"Two systems are named {name!r}. Give each a unique name.")
        systems[name] = upload
    return systems


def _parse_common_settings(form: FormData, spec: type[StudySpec]) -> dict[str, Any]:
    """Return the fields of `form` that are settings of `spec`.

    Empty fields are omitted, so that the default or the study file's value applies.
    """
    settings: dict[str, Any] = {
        name: text for name in (*spec.model_fields, "pair") if (text := get_form_text(form, name))
    }
    language_names = [settings.pop(field_name, "") for field_name in ("source_language", "target_language")]
    if any(language_names):
        settings["pair"] = parse_language_fields(*language_names)
    if "screening" in settings:
        settings["screening"] = (
            _parse_screening_questions(form)
            if settings["screening"] == "own"
            else settings["screening"] == "true"
        )
    if "survey" in settings or get_form_text(form, "survey_questions"):
        labels = enumerate(split_nonblank_lines(get_form_text(form, "survey_questions")), 1)
        custom_questions = [{"name": f"question_{n}", "label": label, "long": True} for n, label in labels]
        settings["survey"] = [
            *(() if settings.get("survey") == "false" else DEFAULT_SURVEY),
            *custom_questions,
        ]
    return settings


def _parse_toml_settings(form: FormData) -> dict[str, Any]:
    toml_text = get_form_text(form, "further")
    return parse_toml("“Further settings”", toml_text) if toml_text else {}


def resolve_language_tag(language: str) -> str:
    for name, tag in get_suggested_languages().items():
        if name.casefold() == language.casefold():
            return tag
    return parse_language(language)


def _parse_screening_questions(form: FormData) -> list[dict[str, object]]:
    fields = (form.getlist(f"test_{part}") for part in ("sentence", "answer", "wrong"))
    questions: list[dict[str, object]] = [
        {"sentence": sentence, "answer": answer, "options": [answer, *split_nonblank_lines(distractors)]}
        for sentence, answer, distractors in zip_longest(*fields, fillvalue="")
    ]
    if not questions:
        raise InputError("Write at least one question for your own test, or choose another screening.")
    return questions
