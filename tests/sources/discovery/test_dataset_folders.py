"""A folder that holds both a dataset and other files, given as a source."""

import os

import numpy as np
import pytest
from support import files, lists, run, write

import npy2tfrec
from npy2tfrec import UsageError, export


@pytest.mark.parametrize("beside", ["the first file", "an export"])
def test_a_folder_with_a_manifest_means_the_dataset(beside):
    write({"first.csv": "n\n" + "".join(f"{n}\n" for n in range(10))})
    npy2tfrec.convert("first.csv", "d")
    if beside == "an export":
        export("d", "parquet", "d")
    else:
        os.rename("first.csv", "d/first.csv")
    npy2tfrec.convert({"n": np.arange(10, 1010)}, "d", append=True)
    done = run("convert", "d", "-o", "d", "--overwrite", "--compression", "gzip")
    assert done.returncode == 0 and lists("d") == {"n": list(range(1010))}


@pytest.mark.parametrize("options", [{"append": True}, {"overwrite": True, "format": "csv"}])
def test_a_call_that_can_only_mean_the_other_files_is_told_how_to_name_them(options):
    write({"d/a.csv": "n\n1\n"})
    npy2tfrec.convert("d", "d")
    before = files("d")
    with pytest.raises(UsageError, match=r"d/\*\.csv"):
        npy2tfrec.convert("d", "d", **options)
    assert files("d") == before
