"""The layout of --help: commands and options under headings, then examples.

Where there are many, --help describes the common ones and only names the rest. --help-all describes all.
"""

import textwrap
from typing import Any

from typer.core import TyperCommand, TyperGroup

SECTIONS = {
    "Start here": "demo new serve report analyze",
    "Manage a study": "list simulate add pause resume stop extend exclude erase delete",
    "Assign its work": "invite annotators reassign",
    "Change its systems": "withdraw replace import gate",
    "Export and share": "export share",
    "Analyse a file": "curve replay questionnaire convert",
    "Score automatically": "score scorers",
    "Plan, recruit and pay": "forecast history prolific payments paid codes relink",
    "Build a corpus": "audit consensus review rate",
    "Machine translation and chat": "engines translate chat",
    "Work with colleagues": "project",
    "Run the server": "user token backup restore move",
}
# For commands with many options: maps the first option of each help section to its heading.
_HEADINGS = {
    "new": {
        "--from": "What is rated",
        "--kind": "What people are asked",
        "--aim": "How much is collected",
        "--screening": "Who takes part",
        "--reward": "Pay",
        "--set": "Other options",
    }
}
_COMMON_OPTIONS = {
    "new": ("--pair", "--source", "--system", "--from", "--kind", "--protocol", "--aim", "--scorer")
}
_FULL_HELP_OPTION = "--help-all"
EXAMPLES = {
    "new": (
        "news --pair zh-en --source src.txt --system A=a.txt --system B=b.txt",
        "news --pair zh-en --from items.xlsx --protocol esa --aim ranking",
        "news --pair zh-en --source src.txt --system outputs/*.txt",
        "news --from study.toml",
    ),
    "serve": (
        "--public-url https://rate.example.org",
        "--host 0.0.0.0 --public-url http://192.168.1.20:8000",
    ),
    "add": ("news --source src.txt --system C=c.txt",),
    "replace": ("news --system C=c-fixed.txt",),
    "import": ("news earlier-ratings.csv", "news --study last-year"),
    "gate": ("weekly --baseline v1 --candidate v2 --markdown",),
    "invite": ("news --count 5", "news --from annotators.csv --overlap 0.1"),
    "extend": ("news --max-total 3000",),
    "report": ("news -o report.html", "news -o table.tex"),
    "export": ("news -o ratings.csv",),
    "analyze": ("ratings.csv -o report.html", "wmt.csv --method wmt -o table.tex"),
    "score": (
        "--pair en-de --source src.txt --reference ref.txt --system A=a.txt --scorer chrf -o metrics.csv",
        "--pair en-de --from items.xlsx --scorer judge --protocol esa --max-calls 500 -o metrics.csv",
    ),
    "forecast": ("--pair en-es --items 500 --budget 300", "--study news"),
}
_SHORT_HELP_CHARS = 100
_MAX_TERM_WIDTH = 26


class Group(TyperGroup):
    def get_help_option_names(self, ctx: Any) -> list[str]:
        return [*super().get_help_option_names(ctx), _FULL_HELP_OPTION]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # The contexts of subcommands share `meta`, and `args` includes their arguments.
        ctx.meta[_FULL_HELP_OPTION] = _FULL_HELP_OPTION in args
        return super().parse_args(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections = list(SECTIONS.items())
        described_count = len(sections) if ctx.meta.get(_FULL_HELP_OPTION) else 1
        width = max(len(name) for _, names in sections[:described_count] for name in names.split())
        for title, names in sections[:described_count]:
            with formatter.section(title):
                formatter.write_dl(
                    (name.ljust(width), self.commands[name].get_short_help_str(_SHORT_HELP_CHARS))
                    for name in names.split()
                )
        _write_names(
            formatter, "More commands", {title: names.split() for title, names in sections[described_count:]}
        )


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(format_argument_name(param) for param in self.params if is_argument(param)), "[OPTIONS]"]

    def get_help_option_names(self, ctx: Any) -> list[str]:
        is_abridged = _get_command_name(ctx) in _COMMON_OPTIONS
        return [*super().get_help_option_names(ctx), *[_FULL_HELP_OPTION] * is_abridged]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        name, title = _get_command_name(ctx), "Options"
        common_options = () if ctx.meta.get(_FULL_HELP_OPTION) else _COMMON_OPTIONS.get(name, ())
        sections: dict[str, list[tuple[str, str]]] = {}
        other_options: dict[str, list[str]] = {}
        for param in self.get_params(ctx):
            title = _HEADINGS.get(name, {}).get(param.opts[0], title)
            if is_argument(param):
                sections.setdefault("Arguments", []).append(describe_parameter(param))
            elif not common_options or param.opts[0] in common_options:
                sections.setdefault("Common options" if common_options else title, []).append(
                    describe_parameter(param)
                )
            elif _FULL_HELP_OPTION not in param.opts:
                other_options.setdefault(title, []).extend([max(param.opts, key=len), *param.secondary_opts])
        width = min(max(len(term) for terms in sections.values() for term, _ in terms), _MAX_TERM_WIDTH)
        for title, terms in sections.items():
            with formatter.section(title):
                formatter.write_dl(((term.ljust(width), text) for term, text in terms), col_max=width)
        _write_names(formatter, "More options", other_options)
        if name in EXAMPLES:
            with formatter.section("Examples"):
                formatter.write("".join(f"  adequa {name} {line}\n" for line in EXAMPLES[name]))


def _get_command_name(ctx: Any) -> str:
    return str(ctx.command_path.removeprefix(ctx.find_root().command_path).strip())


def _write_names(formatter: Any, title: str, names_by_heading: dict[str, list[str]]) -> None:
    """Write a section with one entry for each heading, which lists names without their descriptions."""
    if not names_by_heading:
        return
    width = max(map(len, names_by_heading)) + 4
    with formatter.section(f"{title}, which {_FULL_HELP_OPTION} describes"):
        for heading, names in names_by_heading.items():
            lines = textwrap.wrap(" ".join(names), max(formatter.width - width, 20), break_on_hyphens=False)
            formatter.write(f"  {heading}".ljust(width) + f"\n{'':{width}}".join(lines) + "\n")


def is_argument(param: Any) -> bool:
    return bool(param.param_type_name == "argument")


def format_argument_name(param: Any) -> str:
    name = (param.metavar or param.name.upper()) + "..." * (param.nargs < 0)
    return str(name if param.required else f"[{name}]")


def describe_parameter(param: Any) -> tuple[str, str]:
    """Return the usage term and the help text of an argument or option."""
    if is_argument(param):
        return format_argument_name(param), param.help or ""
    term = " / ".join(filter(None, [", ".join(sorted(param.opts, key=len)), *param.secondary_opts]))
    help_suffixes = [
        "Required." * param.required,
        f"Default: {param.default}." * (not param.is_flag and param.default is not None),
        f"Or set {param.envvar}." * bool(param.envvar),
    ]
    value = "" if param.is_flag else f" {param.metavar or param.name.upper()}"
    return term + value, " ".join(filter(None, [param.help, *help_suffixes]))
