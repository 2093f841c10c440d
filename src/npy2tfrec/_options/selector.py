"""`ColumnSelector`: the one way in which an option's text picks columns."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from .._errors import UsageError
from .._wording import option, quoted, suggestion


def pattern_matches(pattern: str, column: str) -> bool:
    """Whether a pattern is a column's name, a glob for it, or the name of its parent, as "v" is of "v.a"."""
    return column == pattern or fnmatchcase(column, pattern) or column.startswith(f"{pattern}.")


@dataclass(frozen=True)
class ColumnSelector:
    """The columns that an option names. Each of `specs` is a comma list of patterns.

    A column's exact name picks just that column, even if it holds a comma or a star. Any other pattern picks every
    column that `pattern_matches` accepts. If there is none, it is taken for an HDF5 path: "/g" picks "g" and "g/x".
    """

    specs: Collection[str]

    @property
    def patterns(self) -> list[str]:
        """The items of each comma list, and also the whole of it, since that may be a column's name."""
        return [pattern for spec in self.specs for pattern in (spec, *map(str.strip, spec.split(",")))]

    def may_pick(self, column: str) -> bool:
        """Whether any pattern matches a column. Unlike `pick`, this works without knowing the other columns."""
        return any(pattern_matches(pattern, column) for pattern in self.patterns)

    def pick(self, columns: Collection[str]) -> list[str]:
        """Return those of the columns that it picks, in their order. A pattern may match none."""
        picked = {column for _, matched in self._matches(columns) for column in matched}
        return [column for column in columns if column in picked]

    def require(self, columns: Collection[str], keyword: str) -> list[str]:
        """Return what `pick` does. A pattern that matches no column is an error, which names the option `keyword`."""
        picked = set()
        for pattern, matched in self._matches(columns):
            if not matched:
                raise UsageError(
                    f"{option(keyword)}: there is no column {quoted(pattern)}.", suggestion(pattern, columns)
                )
            picked.update(matched)
        return [column for column in columns if column in picked]

    def _matches(self, columns: Collection[str]) -> Iterator[tuple[str, list[str]]]:
        """Yield each pattern, and the columns that it picks."""
        known = set(columns) if self.specs else set()
        for spec in self.specs:
            items = [spec] if spec in known else spec.split(",")
            for item in items:
                pattern = item if item in known else item.strip()
                yield pattern, [pattern] if pattern in known else _columns_matching(pattern, columns)


def _columns_matching(pattern: str, columns: Iterable[str]) -> list[str]:
    matched = [column for column in columns if pattern_matches(pattern, column)]
    path = pattern.strip("/")  # An HDF5 path may start at the root.
    if matched or not path:
        return matched
    return [column for column in columns if column == path or column.startswith(f"{path}/")]
