"""Finding the columns that decide a row's split, and which of a source's own splits are divided anew."""

from typing import NamedTuple

from ..._errors import UsageError
from ..._format.names import SPLIT_COLUMN, is_fold
from ..._options.allow import Check
from ..._options.convert import Options
from ..._sources.source import SizedSource
from ..._wording import listed, option, quoted, suggestion

# With `folds=`, the rows of these splits of a source are divided among the folds. Others, such as test, stay.
_DRAWN_INTO_FOLDS = ("train", "val", "valid", "validation")


class SplitColumns(NamedTuple):
    """The columns that decide a row's split."""

    #: The column that names each row's split.
    naming_column: str | None
    #: The column of classes, groups or series by which a split rule divides the rows.
    key: str | None

    @property
    def names(self) -> list[str]:
        """The names of the two columns, leaving out any that is None."""
        return [name for name in self if name]


def find_split_columns(source: SizedSource, options: Options) -> SplitColumns:
    """Return the columns that decide a row's split. Refuse an option that names one which the source lacks."""
    names = [name for name in source.types if name != SPLIT_COLUMN]
    for keyword in ("stratify", "group", "split_column"):
        name = getattr(options, keyword)
        if name is not None and name not in names:
            raise UsageError(f"{option(keyword)}: there is no column {quoted(name)}.", suggestion(name, names))
    classes_or_groups = options.stratify or options.group
    key = options.series if options.ordered else classes_or_groups
    return SplitColumns(_naming_column(source, options), key)


def _naming_column(source: SizedSource, options: Options) -> str | None:
    """Return the column that names each row's split, or None if no row keeps a split that its source gave it.

    It is the user's `split_column`, or else SPLIT_COLUMN, the hidden column in which a source names its own splits.
    """
    if options.split_column:
        return options.split_column
    if options.merges_splits or not source.splits:
        return None
    redrawn = redrawn_splits(source, options)
    if options.has_shares and not redrawn:
        keyword = "folds" if options.folds else "split"
        raise UsageError(
            f"{source.label} has its own splits, {listed(source.splits)}, and {option(keyword)} divides none of them.",
            f"Name one of those among the shares, or merge them all first with {Check.DECLARED_SPLITS.override}.",
        )
    return None if redrawn.issuperset(source.splits) else SPLIT_COLUMN


def redrawn_splits(source: SizedSource, options: Options) -> frozenset[str]:
    """Return the splits of the source whose rows the shares divide anew: its only one, or those that they name."""
    if not options.has_shares:
        return frozenset()
    if len(source.splits) == 1:
        return frozenset(source.splits)
    named = {name for name, _ in options.split or ()}
    if options.folds:
        named.update(_DRAWN_INTO_FOLDS)
    if "train" in named:  # It stands for all the folds.
        named.update(filter(is_fold, source.splits))
    return frozenset(named.intersection(source.splits))
