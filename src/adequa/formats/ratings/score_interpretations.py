"""Lists the possible interpretations of a ratings table with ambiguous score columns, for MappingError."""

from collections.abc import Sequence
from itertools import permutations

from adequa.formats.ratings.criteria import COMMON_CRITERIA, get_criterion_name
from adequa.formats.ratings.direction import Direction, parse_direction
from adequa.formats.ratings.numeric_columns import (
    drop_summaries,
    find_ambiguous_columns,
    find_numeric_headers,
    select_constant_per_item,
)
from adequa.formats.ratings.rows import find_generic_id_header
from adequa.formats.ratings.score_headers import GRID_ROLES, propose_grid_roles, split_grid_headers
from adequa.formats.tables.columns import format_truncated_list
from adequa.formats.tables.mapping import IGNORE, Interpretation, Proposal, join_headers

_MAX_SINGLE_COLUMN_INTERPRETATIONS = 4


def list_interpretations(proposal: Proposal, headers: Sequence[str]) -> list[Interpretation]:
    """Return the possible interpretations of the numeric columns `headers`, most likely first."""
    has_ids = proposal.roles.keys() & {"item", "segment", "source"}
    grids = [] if has_ids else _list_grid_interpretations(proposal)
    if grids and not find_generic_id_header(proposal):
        return grids
    wide = _list_name_interpretations(proposal, headers)
    criteria = [Interpretation("each column is a criterion", options={"criteria": [*headers]})] * (
        len(headers) > 1
    )
    # A column on which all raters of an item agree is likely a metric, and then another one is the score.
    constant = select_constant_per_item(proposal, headers)
    ordered = sorted(headers, key=lambda header: header in constant)[:_MAX_SINGLE_COLUMN_INTERPRETATIONS]
    single = [
        each for header in ordered for each in _list_single_column_interpretations(proposal, header, headers)
    ]
    return [*grids, *wide, *(single + criteria if constant else criteria + single)]


def _list_single_column_interpretations(
    proposal: Proposal, header: str, headers: Sequence[str]
) -> list[Interpretation]:
    """Return the interpretation in which only `header` holds scores.

    If it is the only one of `headers` and its direction is unknown, return one interpretation per direction.
    """
    # A usual criterion would be read beside the score.
    unused = [each for each in headers if each != header and get_criterion_name(each) in COMMON_CRITERIA]
    ignored = {IGNORE: join_headers([*proposal.lists.get(IGNORE, ()), *unused])} if unused else {}
    description, columns = f"only {header!r} holds the ratings", {"score": header, **ignored}
    if len(headers) > 1 or parse_direction(header) in (Direction.HIGHER, Direction.LOWER):
        return [Interpretation(description, columns)]
    return [
        Interpretation(f"{description}, and {end} is better", columns, {"lower_is_better": end == "lower"})
        for end in ("higher", "lower")
    ]


def _list_name_interpretations(proposal: Proposal, headers: Sequence[str]) -> list[Interpretation]:
    """Return interpretations of `headers` as systems or raters, with and without ambiguous columns."""
    table, roles = proposal.table, proposal.roles
    ambiguous_headers = find_ambiguous_columns(proposal, headers)
    interpretations = {}
    for role in ("system", "rater"):
        for extra in (ambiguous_headers, []):
            names = [header for header in table.frame.columns if header in (*headers, *extra)]
            if len(names) > 1 and roles.get(role) in (None, *extra):
                value = join_headers(names := drop_summaries(table, names)[0])
                interpretations[role, value] = Interpretation(
                    f"{format_truncated_list(names)} are {role}s", {f"{role}s": value}
                )
    return list(interpretations.values())


def _list_grid_interpretations(proposal: Proposal) -> list[Interpretation]:
    """Return one interpretation per assignment of roles to the parts of a form's compound headers."""
    grid = split_grid_headers(find_numeric_headers(proposal))
    header, parts = next(iter(grid.items()), ("", ()))
    stated = propose_grid_roles(grid)
    open_roles = [role for role in GRID_ROLES[:3] if role not in proposal.roles]
    interpretations = []
    for roles in permutations(open_roles, len(parts)):
        if "segment" not in roles or any(
            stated_role in ("segment", "criterion") and stated_role != role
            for stated_role, role in zip(stated, roles, strict=True)
        ):
            continue
        meaning = " and ".join(f"{part!r} is a {role}" for part, role in zip(parts, roles, strict=True))
        description = f"each row is a response to a form, and in {header!r} {meaning}"
        interpretations.append(Interpretation(description, {"grid": ",".join(roles)}))
    return sorted(interpretations, key=lambda interpretation: "system" not in interpretation.columns["grid"])
