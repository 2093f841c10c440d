"""The variables of a NetCDF file or a Zarr store as one source. Their dimensions tell which of them are features.

A *coordinate* says where the values of other variables lie, as latitude and time do. Only one along the rows is stored.
"""

import posixpath
from collections.abc import Callable, Mapping

from ...._errors import SourceError
from ...._options.convert import Options
from ...._options.selector import ColumnSelector
from ...._storage import Location
from ...._wording import quoted
from ...arrays.hdf5.packing import packing_refusal
from ...source import SizedSource
from ..arrays.members import Member, join_members
from ..arrays.refused import RefusedMember
from .conventions import Variable


def join_variables(
    location: Location,
    variables: Mapping[str, Variable],
    open_variable: Callable[[str, str, str], SizedSource],
    format: str,
    options: Options,
) -> SizedSource:
    """Return some variables, by their paths, as one source. `open_variable` takes a path, a name and a label."""
    with_rows = {key: variable for key, variable in variables.items() if variable.shape}
    if not with_rows:
        raise SourceError(f"{location} holds no arrays with rows.")
    dropped = set(ColumnSelector(options.drop).pick(variables))
    selected = set(ColumnSelector(options.select).pick(with_rows)) - dropped
    coordinates = _coordinates(variables)
    data = [key for key in with_rows if key not in coordinates and key not in dropped]
    candidates = [key for key in data if key in selected] or sorted(selected) or data or list(with_rows)
    # The largest variable of each group decides which dimension is the rows.
    largest = {posixpath.dirname(key): key for key in sorted(candidates, key=lambda key: variables[key].size)}

    def misalignment(key: str) -> str:
        leader = largest.get(posixpath.dirname(key), key)
        first, rows = (variables[path].dimensions[:1] for path in (key, leader))
        if not first or not rows or first == rows:
            return ""
        return f"its first dimension is {quoted(first[0])}, and the rows of {quoted(leader)} are {quoted(rows[0])}"

    def is_along_rows(key: str) -> bool:
        return posixpath.dirname(key) in largest and not misalignment(key)

    def open_member(key: str, name: str) -> Member:
        label = f"{location}[{key}]"
        is_in_a_split = name != key  # Each split has a dimension of its own.
        refusal = "" if is_in_a_split else misalignment(key)
        refusal = refusal or packing_refusal(variables[key])
        if refusal:
            return Member(RefusedMember(label, format, name, refusal), has_fields=False)
        source = open_variable(key, name, label)
        if _is_dimension(key, variables[key]) and key not in candidates:
            source.ids = (name,)
        return Member(source, has_fields=bool(variables[key].dtype.names))

    named = {*data, *selected, *dropped}
    bounds = _named_in(variables, "bounds")
    keys = [key for key in with_rows if key in named or (is_along_rows(key) and key not in bounds)]
    return join_members(location, keys, open_member, options, separators="/", dropped=dropped)


def _is_dimension(key: str, variable: Variable) -> bool:
    return variable.dimensions[:1] == (posixpath.basename(key),)


def _coordinates(variables: Mapping[str, Variable]) -> set[str]:
    dimensions = {key for key, variable in variables.items() if _is_dimension(key, variable)}
    return dimensions | _named_in(variables, "coordinates") | _named_in(variables, "bounds")


def _named_in(variables: Mapping[str, Variable], attribute: str) -> set[str]:
    """Return the paths of the variables that others name in an attribute."""
    return {
        posixpath.join(posixpath.dirname(key), name)
        for key, variable in variables.items()
        for name in variable.text(attribute).split()
    }
