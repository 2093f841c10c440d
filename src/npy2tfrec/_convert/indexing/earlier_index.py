"""What `index` keeps of an earlier index of the same folder."""

from dataclasses import replace
from typing import Any

from ..._errors import DatasetError, UsageError
from ..._format.manifest import Manifest
from ..._format.names import INDEX_FOLDER, MANIFEST, WORK_FOLDER
from ..._format.validation import read_manifest
from ..._media.registry import MEDIA_TYPES
from ..._options.convert import Options
from ..._options.selector import ColumnSelector
from ..._sources.discovery.split_names import innermost_split
from ..._storage import Entry, Location
from .files import splits_in_names
from .hints import CONVERT


def read_earlier_index(folder: Location) -> Manifest | None:
    """Return the manifest of an earlier index, if there is a readable one. Refuse a folder with any other dataset."""
    has_dataset = (folder / MANIFEST).entry() or (folder / WORK_FOLDER).entry()
    if not has_dataset:
        return None
    try:
        earlier = read_manifest(folder)
        is_index = earlier._is_indexed
    except DatasetError:
        earlier = None
        is_index = (folder / INDEX_FOLDER).entry() is not None
    if not is_index:
        raise UsageError(
            f"{folder / MANIFEST} is not an earlier index, so it is not replaced.",
            f"If {CONVERT} wrote it, load that dataset as it is. Otherwise move it.",
        )
    return earlier


def with_earlier_options(options: Options, earlier: Manifest) -> Options:
    """Fill in the options that are not given again. Otherwise a label that is not named again would become an input."""
    # A feature that is given a new role loses its old one.
    kept: dict[str, Any] = {
        "label": tuple(name for name in earlier.labels if not ColumnSelector(options.id).may_pick(name)),
        "id": tuple(name for name in earlier.ids if not ColumnSelector(options.label).may_pick(name)),
    }
    for media in MEDIA_TYPES:
        kept[media] = tuple(feature.name for feature in earlier.features if feature.media == media)
    recorded = earlier._runs[-1].options if earlier._runs else {}
    for keyword in ("raw", "channel_axis"):
        if not getattr(options, keyword):
            parsed = Options.parse(**{keyword: recorded.get(keyword)})
            kept[keyword] = getattr(parsed, keyword)
    return replace(options, **{keyword: value for keyword, value in kept.items() if not getattr(options, keyword)})


def files_of_other_splits(folder: Location, chosen: list[Entry], earlier: Manifest) -> list[Entry]:
    """Return the files of an earlier index that stay, since they are named for other splits than the chosen ones."""
    chosen_splits = splits_in_names(folder, chosen)
    if None in chosen_splits:  # A chosen file is named for no split, so the chosen files replace the whole index.
        return []
    paths = [shard.path for split in earlier.splits.values() for shard in split.shards]
    staying = [folder / path for path in paths if innermost_split(path) not in chosen_splits]
    entries = folder.map_in_parallel(lambda file: file.entry(), staying)
    return [entry for entry in entries if entry]
