"""Refusing a folder of MATLAB files that could be a sample each. Joined, they would give a row for each line."""

from ..._errors import UsageError
from ..._options.convert import Options
from ..._wording import option
from ..discovery.file_set import FileSet
from ..source import SizedSource


def check_matlab_files_have_rows(files: FileSet, first: SizedSource, options: Options) -> None:
    """Refuse several files of one split, unless the `first` has a vector beside other variables, as a table has."""
    is_one_for_each_split = len({file.split for file in files.files}) == len(files.files)
    if files.format.name != "matlab" or options.format or is_one_for_each_split or first.splits:
        return
    features = [inferred.feature for inferred in first.types.values() if inferred.feature]
    if len(features) > 1 and any(not feature.shape for feature in features):
        return
    raise UsageError(
        f"Each file in {files.path} could be one sample, or some rows of one array.",
        f"To join the files along their first axis, use {option('format', 'matlab')}. For a row of each file, "
        'pass npy2tfrec.convert an iterator, such as ({"x": scipy.io.loadmat(path)["x"]} for path in paths).',
    )
