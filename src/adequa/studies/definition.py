"""Builds and validates a study definition from a study file or options, before anything is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

import polars as pl
from pydantic import Field

from adequa.errors import InputError, Message, Setting
from adequa.formats.external import merge_settings
from adequa.formats.external.converted_table import FixedTask
from adequa.formats.glossary import Term
from adequa.formats.items.multiple_files import read_file_settings
from adequa.formats.items.reader import COLUMNS
from adequa.formats.tables.columns import format_truncated_list
from adequa.formats.tables.mapping import MappingError
from adequa.formats.tables.reader import cache_loaded_sources
from adequa.formats.tables.source import Upload, get_source_name, read_toml
from adequa.stats.ratings import Aim
from adequa.studies.input_files import InputFiles, is_study_file
from adequa.studies.kinds.rating.glossary import read_study_glossary
from adequa.studies.kinds.rating.localisation import DETAIL_COLUMNS
from adequa.studies.kinds.rating.metric_scores import read_new_scores
from adequa.studies.kinds.rating.protocols import LOCALISATION_PROTOCOL, resolve_setting
from adequa.studies.kinds.registry import get_kind
from adequa.studies.machine_translation import add_engine_outputs
from adequa.studies.participants import screening
from adequa.studies.spec import Model, StudySpec
from adequa.studies.spending import authorize_settings
from adequa.studies.study import Study
from adequa.text.languages import UNKNOWN, get_language_name, infer_undetermined_tag, parse_pair

DEFAULT_KIND = "rating"


@dataclass(frozen=True)
class Definition:
    kind: str
    spec: StudySpec
    items: pl.DataFrame
    questions: list[screening.RenderedQuestion]
    warnings: list[str]
    # In the layout of `Ratings.metrics`.
    metrics: pl.DataFrame | None = None
    glossary: Sequence[Term] = ()
    fixed_tasks: Sequence[FixedTask] = ()

    @property
    def systems_summary(self) -> str:
        """A message that lists the systems and unrated columns, so that a missing system is noticed early."""
        if self.kind != DEFAULT_KIND or not len(systems := self.items["system"].drop_nulls()):
            return ""
        reserved_columns = (*COLUMNS, "numbered", "spans", "media")
        unrated_columns = [
            name
            for name, dtype in self.items.schema.items()
            if name not in reserved_columns and dtype == pl.String
        ]
        if getattr(self.spec, "localisation", False):
            unrated_columns = [name for name in unrated_columns if name not in DETAIL_COLUMNS]
        if self.items["reference"].count():
            unrated_columns.append("the reference")
        suffix = (
            f" Columns that are kept and not rated: {format_truncated_list(unrated_columns)}."
            if unrated_columns
            else ""
        )
        return f"Systems: {format_truncated_list(systems.unique(maintain_order=True))}.{suffix}"


class _FileSettings(Model):
    """The keys of a study file that name other files."""

    items: str | list[str] = Field(default_factory=list)
    source: str | None = None
    systems: dict[str, str] = Field(default_factory=dict)
    vendors: dict[str, str | list[str]] = Field(default_factory=dict)
    reference: str | None = None
    documents: str | None = None
    metrics: str | list[str] = Field(default_factory=list)
    columns: dict[str, str] = Field(default_factory=dict)


class _EngineSettings(Model):
    engines: list[str]


class _CustomScreeningTest(Model):
    screening: Annotated[list[screening.Question], Field(min_length=1, max_length=50)]


@cache_loaded_sources()
def build_definition(
    input_files: InputFiles, settings: Mapping[str, Any], uploads: Mapping[str, Upload] = {}
) -> Definition:
    """Read and validate all input, and return the definition. Raises InputError for invalid input.

    If `input_files.table` is a study file, `settings` override its keys. Paths in a study file on disk are
    relative to it; an uploaded study file can refer only to `uploads`.
    """
    study_file = input_files.table
    if study_file is None or not is_study_file(study_file):
        return _build_from_settings(input_files, dict(settings))
    merged_settings = read_toml(study_file) | dict(settings)

    resolve_path = partial(replace(input_files, uploads=uploads).resolve_reference, study_file)
    try:
        files = _FileSettings.validate_settings(
            {key: merged_settings.pop(key) for key in _FileSettings.model_fields if key in merged_settings}
        )
        extra_file_keys = get_kind(str(merged_settings.get("kind", DEFAULT_KIND))).file_keys
        metric_paths = [files.metrics] if isinstance(files.metrics, str) else files.metrics
        tables = [
            *map(resolve_path, filter(None, [files.items] if isinstance(files.items, str) else files.items))
        ]
        input_files = InputFiles(
            tables[0] if tables else None,
            input_files.source or (resolve_path(files.source) if files.source else None),
            {**{system: resolve_path(path) for system, path in files.systems.items()}, **input_files.systems},
            input_files.reference or (resolve_path(files.reference) if files.reference else None),
            input_files.documents or (resolve_path(files.documents) if files.documents else None),
            {**files.columns, **input_files.columns},
            {
                **{
                    key: resolve_path(str(merged_settings.pop(key)))
                    for key in extra_file_keys
                    if key in merged_settings
                },
                **input_files.files,
            },
            uploads,
            input_files.on_progress,
            [*map(resolve_path, metric_paths), *input_files.metrics],
            tables[1:],
            role=input_files.role,
        ).add_vendor_files(
            [
                (vendor, resolve_path(path))
                for vendor, paths in files.vendors.items()
                for path in ([paths] if isinstance(paths, str) else paths)
            ]
        )
        return _build_from_settings(input_files, merged_settings)
    except MappingError:  # It names the table, and its options also hold for a study file.
        raise
    except InputError as error:
        raise type(error)(Message(f"{get_source_name(study_file)}: ", str(error))) from None


def _build_from_settings(input_files: InputFiles, settings: dict[str, Any]) -> Definition:
    kind_name = str(settings.pop("kind", DEFAULT_KIND))
    kind = get_kind(kind_name)
    import_warnings: list[str] = []
    fixed_tasks: list[FixedTask] = []
    if kind_name == DEFAULT_KIND and (input_files.vendors or "glossary" in input_files.files):
        settings.setdefault("protocol", LOCALISATION_PROTOCOL)
    is_localisation = bool(resolve_setting(settings, "localisation"))
    if kind_name == DEFAULT_KIND and input_files.table is not None:
        file_settings = read_file_settings(input_files.tables, input_files.columns, is_localisation)
        fixed_tasks = file_settings.pop("fixed_tasks", [])
        settings, import_warnings = merge_settings(file_settings, settings)
    settings.setdefault("invited_steps", _get_requested_steps(settings))
    # For a kind without an `engines` setting, each engine's output is added as a system.
    engines = None if "engines" in kind.spec_class.model_fields else settings.pop("engines", None)
    default_screening = (
        resolve_setting(settings, "screening") if kind.spec_class.model_fields["screening"].default else False
    )
    screening_setting, pair = settings.pop("screening", default_screening), settings.pop("pair", None)
    if not pair and settings.keys() & {"source_language", "target_language"}:
        pair = f"{settings.get('source_language', UNKNOWN)}:{settings.get('target_language', UNKNOWN)}"
    source, target = parse_pair(str(pair)) if pair else (UNKNOWN, UNKNOWN)
    has_language_names = get_language_name(source) and get_language_name(target)
    title = kind.spec_class.ACTIVITY + (
        f": {get_language_name(source)} to {get_language_name(target)}" if has_language_names else ""
    )
    settings = {"title": title} | settings | {"source_language": source, "target_language": target}
    spec = kind.spec_class.validate_settings(settings)
    authorize_settings(input_files.role, spec)
    if engines:
        input_files = add_engine_outputs(
            input_files, _EngineSettings.validate_settings({"engines": engines}).engines, (source, target)
        )
    items = kind.read_items(input_files.reject_unused_files(kind.file_keys, kind_name), spec)
    if kind_name == DEFAULT_KIND and "aim" not in settings:
        spec = kind.spec_class.validate_settings(settings | {"aim": _get_default_aim(items, settings)})
    if not pair:
        source, target = (
            infer_undetermined_tag(items[side].drop_nulls()) if side in items.columns else UNKNOWN
            for side in ("source", "translation")
        )
    questions, warnings = _build_screening_test(screening_setting, source, target)
    if questions and spec.screening_mistakes >= len(questions):
        raise InputError(f"screening_mistakes must be below the test's {len(questions)} questions.")
    derived_settings = {"screening": bool(questions), "source_language": source, "target_language": target}
    warnings += spec.warnings
    warnings += kind.check_services(spec)
    warnings += kind.get_item_warnings(items, spec)
    spec = spec.model_copy(update=derived_settings)
    glossary, glossary_warnings = read_study_glossary(input_files, spec)
    warnings += glossary_warnings
    if fixed_tasks:
        warnings.append(
            f"The file's fixed tasks are the workloads of {len({task.annotator for task in fixed_tasks}):,} "
            "invited annotators. Their links are on the study's page of personal invitations."
        )
    metrics = None
    if input_files.metrics:
        metrics, metric_warnings = read_new_scores(input_files, items, spec)
        warnings += metric_warnings
    return Definition(
        kind_name, spec, items, questions, import_warnings + warnings, metrics, glossary, fixed_tasks
    )


def _get_requested_steps(settings: Mapping[str, Any]) -> list[str]:
    """Return the default of `invited_steps`: the steps that `settings` ask for explicitly."""
    key_by_step = {"screening": "screening", "survey": "survey", "code": "reward"}
    return [step for step, key in key_by_step.items() if settings.get(key)]


def _get_default_aim(items: pl.DataFrame, settings: Mapping[str, Any]) -> Aim:
    """Return "ranking" with a `margin`, or for two or more systems without `precision`; else "items"."""
    if settings.get("margin") is not None:
        return "ranking"
    has_several_systems = items["system"].drop_nulls().n_unique() > 1
    return "ranking" if has_several_systems and settings.get("precision") is None else "items"


def add_engine_systems(input_files: InputFiles, study: Study, names: list[str]) -> InputFiles:
    """Return `input_files` with one more system for each engine in `names`, for an existing study.

    Raises InputError if the study's kind has its own `engines` setting.
    """
    if "engines" in study.kind.spec_class.model_fields:
        raise InputError(
            Message(
                f"A {study.kind_name} study keeps the engines that it was made with. Leave out ",
                Setting("engine"),
                ".",
            )
        )
    return add_engine_outputs(input_files, names, (study.spec.source_language, study.spec.target_language))


def _build_screening_test(
    requested: object, source: str, target: str
) -> tuple[list[screening.RenderedQuestion], list[str]]:
    if requested is False:
        return [], []
    if requested is not None and requested is not True:
        return screening.render_questions(
            _CustomScreeningTest.validate_settings({"screening": requested}).screening, source
        ), []
    if get_language_name(source) is None or get_language_name(target) is None:
        message = "There is no screening test, since no language pair was given."
    elif questions := screening.load_builtin_test(source, target):
        return questions, []
    else:
        message = (
            f"No screening test comes with adequa for {get_language_name(source)} to "
            f"{get_language_name(target)}."
        )
        message += " You can write your own."
    if requested:
        raise InputError(message)
    return [], [f"{message} Anybody with the link can take part."]
