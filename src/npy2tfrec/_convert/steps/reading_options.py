"""The options that a run takes over from the dataset that it appends to, or that `like=` names.

The reading options that were given for a dataset hold for later files too, unless they are given again.
"""

from dataclasses import replace
from typing import Any

from ..._errors import UsageError
from ..._format.manifest import Manifest
from ..._format.names import PICTURE_ID
from ..._format.run import first_options
from ..._notes import Note
from ..._options.convert import Options
from ..._options.earlier import EarlierDataset
from ..._wording import option

# These say how values are read, and always hold.
_VALUE_OPTIONS = (
    *("null", "date_format", "quoting", "escape", "array", "skip_footer", "raw"),
    *("image", "audio", "resize", "mask_values", "tile", "tile_overlap"),
)
# These hold only if they give the dataset's columns, since a later file may well be laid out in another way.
_LAYOUT_OPTIONS = ("delimiter", "header", "header_rows", "skip_rows")
# These hold only for a file that does not show its own: one in UTF-8, or with a number such as 1.5, is read as it is.
_ASSUMED_OPTIONS = ("encoding", "decimal")


def reading_options(dataset: Manifest) -> dict[str, Any]:
    """Return the options that say how the dataset's first sources were read. The earliest run that gave one counts."""
    recorded = first_options(dataset._runs)
    keywords = (*_VALUE_OPTIONS, *_LAYOUT_OPTIONS, *_ASSUMED_OPTIONS)
    return {keyword: recorded[keyword] for keyword in keywords if keyword in recorded}


def inherit_options(options: Options, base: Manifest, *, with_layout: bool) -> Options:
    """Return the options with those of the dataset that are not given again, and for an append its compression."""
    if not base._runs:
        return options
    if options.append:
        options = replace(options, compression=_compression_to_append_with(options, base))
    keywords = _VALUE_OPTIONS + _LAYOUT_OPTIONS if with_layout else _VALUE_OPTIONS
    recorded = reading_options(base)
    stored = Options.parse(**{name: recorded[name] for name in (*keywords, *_ASSUMED_OPTIONS) if name in recorded})
    inherited = {name: getattr(stored, name) for name in keywords if getattr(options, name) in (None, ())}
    return replace(options, earlier=_describe_earlier(base, stored, tuple(inherited)), **inherited)


def note_on_inherited_options(requested: Options, used: Options, base: Manifest) -> Note | None:
    """Return a note that names the reading options that were taken from the dataset, if any were."""
    inherited = []
    for keyword in (*_VALUE_OPTIONS, *_LAYOUT_OPTIONS):
        value = getattr(used, keyword)
        if value != getattr(requested, keyword):
            # A switch that is off has a flag of its own, such as --no-header.
            inherited.append(option(keyword, False) if value is False else option(keyword))
    if not inherited:
        return None
    return Note(f"Read with the {', '.join(inherited)} of {base._folder}.")


def _compression_to_append_with(options: Options, base: Manifest) -> str:
    """Return the dataset's compression. Refuse options that ask for another."""
    first_split = next(iter(base.splits.values()))
    compression = first_split.shards[0].compression
    if options.compression not in (None, compression):
        raise UsageError(
            f"{base._folder} has {option('compression', compression)}, and stock TensorFlow cannot read a mix.",
            f"Leave out {option('compression')}.",
        )
    return compression


def _describe_earlier(base: Manifest, stored: Options, inherited_options: tuple[str, ...]) -> EarlierDataset:
    """Return what readers need to know of `base`. `stored` are the options that were given for its sources."""
    sources = [source for run in base._runs for source in run.sources]
    # A dataset that was itself made with `like=` recorded the encoding and the decimal mark that it took over.
    assumed: dict[str, str] = next((source["assumed"] for source in sources if "assumed" in source), {})
    decimal = assumed.get("decimal")
    delimiter = assumed.get("delimiter")
    with_decimal_comma = [source for source in sources if source.get("decimal") == ","]
    if stored.decimal:  # A mark that the user gave holds for any delimiter.
        decimal = stored.decimal
        delimiter = None
    elif decimal is None and with_decimal_comma:
        decimal = ","
        delimiter = with_decimal_comma[0]["delimiter"]
    return EarlierDataset(
        encoding=stored.encoding or assumed.get("encoding"),
        decimal=decimal,
        delimiter=delimiter,
        date_orders=base._profile.reading.text.date_orders,
        inherited_options=inherited_options,
        # Releases before 2.0 did not apply scale_factor and add_offset to HDF5 values, and did not record "unpacked".
        has_packed_hdf5=any(source.get("format") == "hdf5" and not source.get("unpacked") for source in sources),
        features=base._profile.by_name,
        labels=base.labels,
        ids=base.ids,
        next_row_number=_next_row_number(base),
    )


def _next_row_number(base: Manifest) -> int:
    """Return one more than the dataset's greatest id or, if it does not record that, the number of its rows."""
    maxima = [split.statistics.get(PICTURE_ID, {}).get("max") for split in base.splits.values()]
    numbers = [maximum for maximum in maxima if isinstance(maximum, int)]
    return max(numbers) + 1 if numbers else sum(split.rows for split in base.splits.values())
