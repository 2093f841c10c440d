"""Choosing the columns of packs. A pack is one feature that holds several columns of numbers side by side.

A pack whose columns the user does not name is *open*: it takes every column with one number in each row that has
no other role and is in no other pack.
"""

from collections.abc import Iterable

from ..._columns.evidence import Parsing
from ..._errors import SourceError, UsageError
from ..._format.schema import Feature
from ..._options.convert import Options
from ..._options.selector import ColumnSelector
from ..._wording import either, option, quoted
from ..._writer.column_plan import ColumnPlan

_PACK_FORM = either("NAME=COLS", '{"name": columns}')


def open_pack_of(options: Options) -> str | None:
    """Return the name of the open pack, if there is one."""
    return next((pack for pack, specs in options.pack if not specs), None)


def choose_packs(options: Options, columns: list[str], never_packed: Iterable[str]) -> dict[str, list[str]]:
    """Return the candidate columns of each pack, by their names alone. `sort_out_members` then checks their types."""
    with_named_columns = [(pack, specs) for pack, specs in options.pack if specs]
    open_packs = [(pack, specs) for pack, specs in options.pack if not specs]
    packs = {}
    taken = set(never_packed)
    for pack, specs in with_named_columns + open_packs:
        selector = ColumnSelector(specs)
        candidates = selector.require(columns, "pack") if specs else columns
        # A glob passes over the columns that are taken, but to name one outright is a mistake.
        named_outright = {pattern.strip() for pattern in selector.patterns}
        for name in candidates:
            if name in taken and name in named_outright:
                raise UsageError(
                    f"{option('pack')}: {quoted(name)} is already a label, an id, a category or in another pack."
                )
        members = [name for name in candidates if name not in taken]
        if not members:
            raise UsageError(
                f"{option('pack')}: no column is left for {quoted(pack)}.", f"Name its columns, as {_PACK_FORM}."
            )
        packs[pack] = members
        taken.update(members)
    return packs


def sort_out_members(
    pack: str, candidates: list[str], plans: dict[str, ColumnPlan], parsings: dict[str, Parsing], *, is_open: bool
) -> tuple[list[str], list[str]]:
    """Return the candidates that join a pack, now that their types are known, and those that it leaves out.

    Only an open pack may leave a column out, and never one that looks as if it was meant to be numbers.
    """
    members = []
    left_out = []
    for name in candidates:
        if _can_join(plans[name].target, is_open=is_open):
            members.append(name)
        else:
            left_out.append(name)
    for name in left_out:
        problem = f"{option('pack', pack)}: column {quoted(name)} is not a column of numbers."
        if name in parsings and parsings[name].nearly_numbers:
            why_it_is_text = parsings[name].notes[0]
            raise SourceError(problem, why_it_is_text.text)
        if not is_open or not members:
            raise SourceError(problem, f"Name the columns to pack, as {_PACK_FORM}.")
    return members, left_out


def _can_join(feature: Feature, *, is_open: bool) -> bool:
    """Whether a column has one number in each row. A categorical one may join only if the user named it."""
    if feature.is_text or feature.time or feature.shape or feature.classes:
        return False
    return not (is_open and feature.categorical)
