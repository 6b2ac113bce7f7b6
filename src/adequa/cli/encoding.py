"""The --encoding option, which every command that reads a data file accepts."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

EncodingOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The encoding of text files, such as cp1251. Detected by default."),
]
_OUTPUT_PARAMETERS = ("output", "report", "review")


def add_encoding_option(command: Callable[..., Any]) -> Callable[..., Any]:
    """Return `command` with an added --encoding option, or unchanged if it has no input path parameter."""
    signature = inspect.signature(command, eval_str=True)
    parameters = list(signature.parameters.values())
    if not any(
        "pathlib" in str(each.annotation) for each in parameters if each.name not in _OUTPUT_PARAMETERS
    ):
        return command

    @wraps(command)
    def run_with_encoding(encoding: str | None, **arguments: Any) -> Any:
        from adequa.formats.tables.source import use_encoding

        with use_encoding(encoding):
            return command(**arguments)

    option = inspect.Parameter(
        "encoding", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=EncodingOption
    )
    parameters.append(option)
    run_with_encoding.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run_with_encoding.__annotations__ = {each.name: each.annotation for each in parameters}
    return run_with_encoding
