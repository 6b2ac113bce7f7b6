"""Commands that create a study and add items to it."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from adequa.cli import settings
from adequa.cli.input_options import (
    MultiFileCommand,
    parse_set_options,
)
from adequa.cli.item_options import ItemOptions, expand_item_options
from adequa.cli.options import JsonOption, PassThresholdOption
from adequa.cli.output import print_json, print_line, show_warnings
from adequa.cli.study_arguments import (
    NameArgument,
    OwnerOption,
    YesOption,
    open_store,
    open_study,
    print_study_link,
)
from adequa.cli.study_scoring import describe_scorers, run_initial_scorers, run_scorers
from adequa.errors import ConflictError, InputError

app = typer.Typer()


@app.command(cls=MultiFileCommand)
@expand_item_options
def new(
    name: NameArgument,
    tables: Annotated[
        list[Path] | None,
        typer.Option(
            "--from", metavar="FILE", help="A study.toml, or a table of items. Tables may be several."
        ),
    ] = None,
    pair: Annotated[str | None, typer.Option(metavar="zh-en", help="Source and target language.")] = None,
    *,
    options: ItemOptions,
    kind: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="rating (the default), questionnaire, translation or chat."),
    ] = None,
    protocol: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="adequacy-fluency (the default), adequacy, fluency, da, sqm, esa, cesa, mqm, lqa, "
            "pairwise, ranking or post-edit.",
        ),
    ] = None,
    in_order: Annotated[
        bool | None,
        typer.Option("--in-order", help="Make each task a whole document, shown on one page."),
    ] = None,
    criterion: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Ask only this criterion. Repeatable.")
    ] = None,
    title: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The heading that participants see.")
    ] = None,
    aim: Annotated[
        str | None,
        typer.Option(
            metavar="items|ranking|best",
            help="Spend ratings on each item, the systems' order, or the winner. The default is ranking "
            "with two or more systems, and items with one or with --precision.",
        ),
    ] = None,
    pass_threshold: PassThresholdOption = None,
    full_review: settings.FullReviewOption = None,
    margin: Annotated[
        float | None,
        typer.Option(metavar="POINTS", help="Stop once `adequa gate` decides with this margin."),
    ] = None,
    precision: settings.PrecisionOption = None,
    max_ratings: settings.MaxRatingsOption = None,
    ratings_per_item: settings.FixedOption = None,
    max_total: settings.MaxTotalOption = None,
    max_per_person: settings.MaxPerPersonOption = None,
    task_size: Annotated[int | None, typer.Option(metavar="N", help="Items in a task (10).")] = None,
    closes: settings.ClosesOption = None,
    screening: Annotated[
        bool | None, typer.Option(help="Test the source language first. On where the pair has a test.")
    ] = None,
    open_link: Annotated[
        bool | None,
        typer.Option(
            "--open-link/--invitation-only", help="Anybody with the link (the default), or invitees only."
        ),
    ] = None,
    reward: settings.RewardOption = None,
    currency: settings.CurrencyOption = None,
    budget: settings.BudgetOption = None,
    fee_rate: settings.FeeOption = None,
    id_parameter: settings.IdOption = None,
    completion_url: settings.CompletionOption = None,
    countries: settings.CountriesOption = None,
    further: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Any other key of a study file. Repeatable."),
    ] = None,
    yes: YesOption = False,
    project: Annotated[str | None, typer.Option(metavar="NAME", help="The project to create it in.")] = None,
    owner: OwnerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Create a study from text files, a table or a study file."""
    from adequa.application.creation import create_study
    from adequa.cli.progress import show_progress_bar
    from adequa.reports.rating.study_status import describe_stopping_rule
    from adequa.studies import accounts, public_url
    from adequa.studies.actor import COMMAND_LINE, acting_as
    from adequa.studies.definition import build_definition
    from adequa.studies.projects.project import find_project

    target_project = None
    if project is not None:  # before any engine is paid
        with open_store() as store:
            target_project = find_project(
                store, project, accounts.get_or_create_requester(store, owner) if owner else None
            )
    explicit_settings = settings.drop_unset_options(
        kind=kind,
        pair=pair,
        protocol=protocol,
        in_order=in_order,
        criteria=criterion,
        aim=aim,
        pass_threshold=pass_threshold,
        full_review=full_review,
        margin=margin,
        precision=precision,
        max_ratings=max_ratings,
        ratings_per_item=ratings_per_item,
        max_total=max_total,
        max_per_person=max_per_person,
        task_size=task_size,
        closes=closes,
        title=title,
        screening=screening,
        open_link=open_link,
        reward=reward,
        currency=currency,
        budget=budget,
        fee_rate=fee_rate,
        id_parameter=id_parameter,
        completion_url=completion_url,
        countries=countries,
        engines=options.engine,
        scorers=options.scorer,
    ) | parse_set_options(further or [])
    input_files = options.build_input_files(tables)
    with (
        show_progress_bar("Translating")
        if options.engine
        else nullcontext(input_files.on_progress) as advance
    ):
        definition = build_definition(replace(input_files, on_progress=advance), explicit_settings)
    with open_store() as store, acting_as(COMMAND_LINE):
        url, owner_id = public_url.load_base_url(store), accounts.get_or_create_requester(store, owner).id
        try:
            study, result = create_study(store, owner_id, name, definition, url, target_project)
        except ConflictError as error:
            raise ConflictError(
                f"{error} `adequa add` adds to a study, and `adequa delete` removes one."
            ) from None
        scoring_status = run_initial_scorers(store, study, options.scorer or [], options.max_calls, yes)
        scorer_lines = describe_scorers(scoring_status, unfinished_only=as_json)
        stopping_rule = describe_stopping_rule(store, study) if study.kind_name == "rating" else None
    if as_json:
        print_json(asdict(result) | {"warnings": [*result.warnings, *scorer_lines]})
        return
    print_line(f"Created {study.name}: {result} {definition.systems_summary}".rstrip())
    show_warnings(result.warnings)
    for line in scorer_lines:
        print_line(line)
    if stopping_rule:
        print_line(stopping_rule)
    if definition.questions and (study.spec.open_link or "screening" in study.spec.invited_steps):
        print_line("People first take a short language test. A study made with --no-screening has none.")
    print_study_link(result.link, url, study.spec.PARTICIPANTS_LABEL)


@app.command(cls=MultiFileCommand)
@expand_item_options
def add(
    name: NameArgument,
    tables: Annotated[
        list[Path] | None, typer.Option("--from", metavar="FILE", help="A table of items. Repeatable.")
    ] = None,
    *,
    options: ItemOptions,
    yes: YesOption = False,
    owner: OwnerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add segments, systems or metric scores to a study, also while it runs."""
    from adequa.application.creation import add_items
    from adequa.application.study_scoring import request_scorers
    from adequa.cli.progress import show_progress_bar
    from adequa.studies.definition import add_engine_systems
    from adequa.studies.input_files import is_study_file
    from adequa.studies.scoring import validate_scorer_names

    if table := next(filter(is_study_file, tables or []), None):
        raise InputError(f"{table} is a study file, which only `adequa new` reads. Name the items' files.")
    input_files = options.build_input_files(tables)
    with open_study(name, owner) as (store, study):
        if options.engine:
            with show_progress_bar("Translating") as advance:
                input_files = add_engine_systems(
                    replace(input_files, on_progress=advance), study, options.engine
                )
        validate_scorer_names(options.scorer or [])
        result = add_items(store, study, input_files)
        if options.scorer:
            request_scorers(store, study, options.scorer)
        scoring_status = run_scorers(store, study, options.scorer or [], options.max_calls, yes)
        scorer_lines = describe_scorers(scoring_status, unfinished_only=as_json)
    if as_json:
        print_json(asdict(result) | {"warnings": [*result.warnings, *scorer_lines]})
    else:
        show_warnings(result.warnings)
        print_line(f"Added to {study.name}: {result}")
        for line in scorer_lines:
            print_line(line)
