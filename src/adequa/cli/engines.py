"""Commands for machine translation engines."""

from pathlib import Path
from typing import Annotated

import typer

from adequa.cli.options import JsonOption, check_output_is_not_input
from adequa.cli.output import print_json, print_line
from adequa.cli.study_arguments import open_store
from adequa.errors import AdequaError

app = typer.Typer()


@app.command()
def engines(as_json: JsonOption = False) -> None:
    """List the machine translation engines that are set up. No engine is called."""
    from adequa.services.engines.registry import SETUP_INSTRUCTIONS
    from adequa.studies.machine_translation import get_engine_config_path, load_configured_engines

    registry = load_configured_engines()

    def find_configuration_error(name: str) -> str | None:
        try:
            registry[name]
        except AdequaError as error:
            return str(error)
        return None

    rows = [
        {"engine": name, "type": engine_type, "problem": find_configuration_error(name)}
        for name, engine_type in registry.types.items()
    ]
    if as_json:
        print_json({"engines": rows, "configuration": str(get_engine_config_path())})
        return
    for row in rows:
        print_line(f"{row['engine']} ({row['type']}): {row['problem'] or 'ready'}")
    if not rows:
        print_line(f"There is no engine yet. {SETUP_INSTRUCTIONS}")
    print_line(f"Engines are set up in {get_engine_config_path()}", "dim")


@app.command()
def translate(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Source sentences, one a line.")],
    pair: Annotated[str, typer.Option(metavar="en-es", help="Source and target language.")],
    engine: Annotated[
        str, typer.Option(metavar="NAME", help="One of `adequa engines`, or a chain: NAME@ca.")
    ],
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here.")] = None,
) -> None:
    """Translate a text file line for line."""
    from adequa.cli.progress import show_progress_bar
    from adequa.formats.tables.source import read_lines
    from adequa.formats.tables.writer import write_file
    from adequa.studies.machine_translation import join_as_lines, translate_texts_with_cache
    from adequa.text.languages import parse_pair

    check_output_is_not_input([output], [file])
    lines = read_lines(file)
    with open_store() as store, show_progress_bar("Translating", len(lines)) as advance:
        content = join_as_lines(
            translate_texts_with_cache(store, engine, lines, parse_pair(pair), advance)
        ).encode()
    if output:
        write_file(output, content)
    else:
        typer.echo(content, nl=False)
