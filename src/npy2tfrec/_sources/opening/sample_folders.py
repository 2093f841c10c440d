"""Deciding whether the NPY, NPZ, MATLAB or HDF5 files of a folder are a sample each, or are parts of one array."""

import calendar
import re
from itertools import islice

from ..._errors import UsageError
from ..._integers import ceil_div
from ..._options.convert import Options
from ..._options.selector import ColumnSelector
from ..._storage import Entry
from ..._wording import option
from ..discovery.file_formats import parse_file_name
from ..discovery.file_set import FileSet
from ..discovery.layouts.part_names import are_image_and_mask, is_mask_name, is_part_name
from ..discovery.paths import names_below
from ..discovery.split_names import split_in
from ..formats.arrays.npy_header import read_header
from ..formats.arrays.npz import read_headers

_FILES_LOOKED_AT = 16
# An array of at least this height and width may be a picture, with at most so many channels before those.
_SMALLEST_SIDE = 8
_MOST_CHANNELS = 4
_SHARD_NAME = re.compile(
    r"(?<![a-z])(part|shard|chunk|batch|block|fold|rank|worker)s?(?![a-z])|\d-of-\d", re.IGNORECASE
)
_MONTHS = "|".join(filter(None, (*calendar.month_name, *calendar.month_abbr)))
_DATE = re.compile(rf"(19|20)\d\d([-_]?\d\d){{0,2}}|(day|week|month|year)[-_]?\d+|{_MONTHS}", re.IGNORECASE)

#: The shape of each array in a file, by its name.
Shapes = dict[str, tuple[int, ...]]


def are_samples(files: FileSet, options: Options) -> bool:
    """Whether each file can only be one sample. Refuse a folder whose files could be samples or parts."""
    format = files.format.name
    if format not in ("npy", "npz", "matlab", "hdf5") or len(files.files) < 2 or are_named_as_parts(files):
        return False
    is_one_for_each_split = len({file.split for file in files.files}) == len(files.files)
    if is_one_for_each_split and format in ("matlab", "hdf5"):
        return False
    if format == "npy" and _are_pairs_of_samples(files, options):
        return True
    some = files.entries[:: ceil_div(len(files.files), _FILES_LOOKED_AT)]
    shapes = [_shapes_in(entry, format, options) for entry in some]
    has_classes = has_class_folders(files)
    if not all(shapes) or (not has_classes and any(map(_is_table, shapes))):
        return False
    if (has_classes or format != "npy") and not _can_be_parts(shapes):
        if format == "hdf5":  # Its opener must be told, and then looks for the samples inside each file.
            raise samples_or_parts_error(files)
        return True
    are_alike = all(in_file == shapes[0] for in_file in shapes)
    may_be_one_sample = _has_several_axes if format == "npz" else _is_like_a_picture
    if has_classes or format == "matlab" or (are_alike and all(map(may_be_one_sample, shapes[0].values()))):
        raise samples_or_parts_error(files)
    return False


def _are_pairs_of_samples(files: FileSet, options: Options) -> bool:
    """Whether NPY files lie in folders such as images/ and masks/, and their shapes rule out that they are parts."""
    by_folder: dict[str, list[Entry]] = {}
    for entry in files.entries:
        by_folder.setdefault(entry.location.parent.name, []).append(entry)
    if len(by_folder) != 2 or not are_image_and_mask(by_folder):
        return False
    rows = islice(zip(*by_folder.values(), strict=False), _FILES_LOOKED_AT)
    pairs = [row for row in rows if row[0].location.name == row[1].location.name]
    shapes = [{str(side): _shapes_in(entry, "npy", options)[""] for side, entry in enumerate(pair)} for pair in pairs]
    return not _can_be_parts(shapes)


def samples_or_parts_error(files: FileSet) -> UsageError:
    with_labels = ", whose folder is its label" if has_class_folders(files) else ""
    return UsageError(
        f"Each file in {files.path} could be one sample, or some rows of one array.",
        f"For a row of each file{with_labels}, use {option('format', 'samples')}. "
        f"To join the files along their first axis, use {option('format', files.format.name)}.",
    )


def has_class_folders(files: FileSet) -> bool:
    """Whether the files lie in folders that may be classes: ones not named for splits, dates, shards or features."""
    names = {name for entry in files.entries for name in names_below(entry, files.root)[:-1]}
    others = [name for name in names if not split_in(name) and "=" not in name and not _DATE.fullmatch(name)]
    classes = [name for name in others if not _SHARD_NAME.search(name)]
    stems = {parse_file_name(entry.location.name).stem for entry in files.entries}
    are_features = all(map(_names_a_feature, classes)) or all(map(_names_a_feature, stems))
    return 1 < len(classes) < len(files.files) and not are_features


def _names_a_feature(name: str) -> bool:
    return is_mask_name(name) or is_part_name(name)


def are_named_as_parts(files: FileSet) -> bool:
    """Whether the files have several formats, lie in Hive folders, or are each named as a shard or for a split."""
    if any(file.format != files.format or file.partition for file in files.files) or files.split_key:
        return True
    stems = (parse_file_name(entry.location.name).stem for entry in files.entries)
    return all(_SHARD_NAME.search(stem) or (split_in(stem) and not re.search(r"\d", stem)) for stem in stems)


def _shapes_in(entry: Entry, format: str, options: Options) -> Shapes:
    if format == "npz":
        _, headers = read_headers(entry.location)
        return {key: header.shape for key, header in headers.items() if options.stores(key)}
    if format == "matlab":
        from ..formats.science.matlab import matlab_shapes

        return {key: shape for key, shape in matlab_shapes(entry.location).items() if options.stores(key)}
    if format == "hdf5":
        shapes = _hdf5_shapes(entry)
        dropped = ColumnSelector(options.drop).pick(shapes)  # It may name a whole group.
        return {key: shape for key, shape in shapes.items() if options.stores(key) and key not in dropped}
    with entry.location.reader() as reader:
        return {"": read_header(str(entry.location), reader.size_bytes, reader.view).shape}


def _hdf5_shapes(entry: Entry) -> Shapes:
    """Return the shapes of a file's datasets, or nothing if it may have several samples or is of another format."""
    from ..arrays.hdf5.files import find_datasets, open_hdf5_item, reporting_hdf5_damage
    from ..formats.arrays.hdf5.sample_layout import MANY_NAMES, are_numbered
    from ..formats.science.hdf5_kinds import is_plain_hdf5

    if not is_plain_hdf5(entry):
        return {}
    with reporting_hdf5_damage(entry.location), open_hdf5_item(entry.location) as root:
        links = islice(find_datasets(root), MANY_NAMES)
        shapes = {link.path.decode(errors="replace"): link.dataset.shape or () for link in links if not link.refusal}
    return {} if len(shapes) == MANY_NAMES or are_numbered(shapes) else shapes


def _is_table(shapes: Shapes) -> bool:
    """Whether a file plainly has rows: a vector as long as another array, arrays for splits, or a sparse matrix."""
    lengths = [shape[0] for shape in shapes.values() if shape]
    has_column = any(len(shape) == 1 and lengths.count(shape[0]) > 1 for shape in shapes.values())
    return has_column or any(map(split_in, shapes)) or {"format", "shape", "data"} <= shapes.keys()


def _can_be_parts(shapes: list[Shapes]) -> bool:
    """Whether the arrays of each file are equally long, and their rows have the same shapes in all the files."""
    if not all(shape for in_file in shapes for shape in in_file.values()):
        return False
    are_equally_long = all(len({shape[0] for shape in in_file.values()}) == 1 for in_file in shapes)
    row_shapes = {(key, shape[1:]) for in_file in shapes for key, shape in in_file.items()}
    return are_equally_long and len(row_shapes) == len(dict(row_shapes))


def _has_several_axes(shape: tuple[int, ...]) -> bool:
    return len(shape) > 1


def _is_like_a_picture(shape: tuple[int, ...]) -> bool:
    """Whether an array is square, perhaps after a few channels."""
    if len(shape) > 2 and shape[0] <= _MOST_CHANNELS:
        shape = shape[1:]
    return len(shape) > 1 and shape[0] == shape[1] >= _SMALLEST_SIDE
