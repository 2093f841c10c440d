"""Where the classes of a label lie together in one split of a dataset."""

from collections.abc import Callable, Sequence

from ..._format.manifest import Manifest
from ..._format.schema import Feature
from ..._statistics.clusters import Clusters, clusters_from_json
from ..row_store import RowStore
from ..scan import scan_for_clusters

_QUICK_SCAN_BYTES = 64 << 20


def clusters_of_split(
    manifest: Manifest, name: str, label: Feature, open_splits: Callable[[Sequence[str]], RowStore]
) -> Clusters:
    """Return where each class of a label lies together in the split `name`, as the manifest records it.

    Releases before 2.0 recorded no clusters. The labels of such a dataset are read if that is quick, or if its
    conversion reported a rare class.
    """
    split = manifest.splits[name]
    is_quick_to_find = split._clusters is None and split.bytes <= _QUICK_SCAN_BYTES
    was_reported = name == "train" and any(run.reported_rare_class for run in manifest._runs)
    if is_quick_to_find or was_reported:
        return scan_for_clusters(open_splits([name]), label)
    return clusters_from_json((split._clusters or {}).get(label.name, []))
