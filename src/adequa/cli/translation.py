"""Commands for the result of a translation study."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated

import typer

from adequa.cli.options import JsonOption
from adequa.cli.output import print_json, print_line, show_table, show_warnings
from adequa.cli.progress import show_stages
from adequa.cli.study_arguments import NameArgument, OwnerOption, open_study, print_study_link
from adequa.errors import InputError, NotFoundError

if TYPE_CHECKING:
    from adequa.reports.translation.report import TranslationResults

app = typer.Typer()

MAX_ROWS = 50


@app.command()
def review(
    name: NameArgument,
    segment: Annotated[
        str | None, typer.Argument(metavar="SEGMENT", help="The sentence to show or edit.")
    ] = None,
    pick: Annotated[str | None, typer.Option(metavar="p3", help="Use this translator's text.")] = None,
    text: Annotated[str | None, typer.Option(metavar="WORDING", help="Use this text.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the computed text.")] = False,
    owner: OwnerOption = None,
    as_json: JsonOption = False,
) -> None:
    """List a translation study's low-confidence sentences, or set the text of one."""
    from adequa.reports.translation.report import compute_translation_results
    from adequa.studies.kinds.translation import actions
    from adequa.studies.kinds.translation.spec import get_translation_spec

    change_count = (pick is not None) + (text is not None) + undo
    if change_count > (segment is not None):
        raise InputError("Name the sentence, and give one of --pick, --text and --undo.")
    with open_study(name, owner) as (store, study):
        get_translation_spec(study)
        if segment is None or not change_count:
            with show_stages("Reading"):
                study_results = compute_translation_results(store, study, with_audit=False)
            _show_review_segments(study_results, segment, as_json)
            return
        final_text = text if pick is None else actions.load_translator_text(store, study, segment, pick)
        actions.store_decision(store, study, segment, final_text)
    if as_json:
        print_json({"study": study.name, "segment": segment, "text": final_text})
    else:
        print_line(
            f"Sentence {segment} has its computed text again."
            if undo
            else f"Sentence {segment}: {final_text}"
        )


def _show_review_segments(study_results: TranslationResults, segment: str | None, as_json: bool) -> None:
    from adequa.reports.tables import format_table

    rows = study_results.review_segments if segment is None else study_results.corpus.filter(segment=segment)
    if segment is not None and rows.is_empty():
        raise NotFoundError(f"{study_results.study.name} has no sentence {segment!r}.")
    translations = study_results.collected.translations.join(
        rows, on="segment", how="semi", maintain_order="left"
    )
    if as_json:
        print_json({"segments": rows.to_dicts(), "translations": translations.to_dicts()})
        return
    print_line(study_results.findings[0], "bold")
    if rows.height:
        display_rows = rows.select("segment", "source", "text", "confidence", "reason").rename(str.capitalize)
        show_table(format_table(display_rows, MAX_ROWS, order="least sure"))
    if segment is not None:
        print_line()
        show_table(format_table(translations.select(Translator="translator", Text="text"), MAX_ROWS))
    if rows.height:
        command = f"adequa review {study_results.study.name} {rows['segment'][0]}"
        hint = (
            f"Settle it with `{command} --pick TRANSLATOR`, or --text."
            if segment
            else f"Open one with `{command}`."
        )
        print_line(hint, "dim")


@app.command()
def rate(
    name: NameArgument,
    new_name: Annotated[
        str | None, typer.Argument(metavar="NEW_NAME", help="The rating study's name (NAME-rating).")
    ] = None,
    translators: Annotated[
        bool, typer.Option("--translators", help="Also rate each translator's own text.")
    ] = False,
    owner: OwnerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Create a rating study from a translation study's corpus."""
    from adequa.application.creation import build_create_result
    from adequa.reports.translation.report import SIMULATED, compute_translation_results
    from adequa.studies import public_url
    from adequa.studies.kinds.translation.actions import create_rating_study

    with open_study(name, owner) as (store, study):
        with show_stages("Reading"):
            study_results = compute_translation_results(store, study, with_audit=False)
        rating_study, added = create_rating_study(
            store,
            study,
            new_name or f"{study.name}-rating",
            study_results.corpus,
            study_results.collected,
            translators=translators,
        )
        url = public_url.load_base_url(store)
    result = build_create_result(rating_study, replace(added, warnings=[SIMULATED] * study.simulated), url)
    if as_json:
        print_json(asdict(result))
        return
    print_line(f"Created {result.study}: {result}")
    show_warnings(result.warnings)
    print_study_link(result.link, url)
