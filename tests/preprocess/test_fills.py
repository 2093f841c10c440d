"""What `missing=` makes of a missing value: NaN, the mean, a constant or a mask."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from numpy import nan
from support import arrays, convert, first_batch, run, same_bits

import npy2tfrec
from npy2tfrec import DatasetError, UsageError, batches, load


def test_gaps_can_be_nan_and_empty_text(table):
    with pytest.warns(UserWarning, match='Missing values in "t"') as caught:
        x, _ = first_batch(table, missing="nan")
    assert len(caught) == 1 and x["t"].tolist() == [b"b", "é".encode(), b"", b"a"]
    assert same_bits(x["n"], [1, nan, 5, 3])
    assert first_batch(table, "val", missing="nan")[0]["n"].dtype == "float64"


def test_gaps_can_take_the_train_mean_a_value_or_a_mask(table):
    x, _ = first_batch(table, missing="mean")
    assert (x["n"].tolist(), x["f"].tolist()) == ([1, 3, 5, 3], [2, 4, 3, 3])
    assert first_batch(table, "val", missing="mean")[0]["f"].tolist() == [3]
    x, _ = first_batch(table, missing={"n": -1, "f": 0.5, "t": "?"})
    assert (x["n"].dtype, x["n"].tolist(), x["f"].tolist(), x["t"][2]) == (
        "int64",
        [1, -1, 5, 3],
        [2, 4, 0.5, 0.5],
        b"?",
    )
    assert first_batch(table, missing={"n": 0.5, "f": 0})[0]["n"].tolist() == [1, 0.5, 5, 3]
    x, _ = first_batch(table, missing="mask")
    assert same_bits(x["n"], np.int64([1, 0, 5, 3]))
    assert x["n_missing"].tolist() == [False, True, False, False]
    assert x.keys() == first_batch(table, "val", missing="mask")[0].keys()


@pytest.mark.parametrize("stats", [True, False])
def test_big_integers_with_gaps_are_never_rounded(stats):
    manifest = convert(pa.table({"n": [2**53 + 1, None]}), stats=stats)
    with pytest.raises(UsageError, match=r"2\*\*53"):
        first_batch(manifest, missing="nan")
    assert first_batch(manifest, missing={"n": 0}).tolist() == [2**53 + 1, 0]


def test_a_gap_in_a_label_is_an_error():
    with pytest.raises(DatasetError, match="never imputed"):
        batches(convert(pa.table({"x": [1, 2], "y": [1, None]}), label="y").path, missing="mean")


def test_a_pack_is_imputed_and_masked_by_element():
    manifest = convert(pa.table({"a": [1, None, 3], "b": [None, 20.0, 40.0]}), pack="x")
    assert manifest.splits["train"].statistics["x"]["missing"] == 2 and manifest.encoded_names() == ["a", "b"]
    assert first_batch(manifest, missing="mean").tolist() == [[1, 30], [2, 20], [3, 40]]
    masked = first_batch(manifest, missing="mask")
    assert (masked["x"].tolist(), masked["x_missing"].tolist()) == (
        [[1, 0], [0, 20], [3, 40]],
        [[0, 1], [1, 0], [0, 0]],
    )


NAN = float("nan")


def test_inspect_does_not_advise_filling_a_label():
    convert({"x": np.arange(3.0), "y": np.array([1, NAN, 2])}, label="y")
    output = " ".join(run("inspect", next(Path().iterdir())).stdout.split())
    assert '"y" has 1 NaN value' in output and 'missing="mean"' not in output


def test_a_mask_covers_nan_in_every_kind_of_feature(tf):
    sources = {
        "scalar": pa.array([NAN, None, 3.0]),
        "array": np.array([[1, NAN], [3, 4], [5, 6]], "float32"),
        "both": pa.array([[1, NAN], None, [5, 6]]),
        "ragged": pa.array([[NAN], [], [1, NAN]]),
    }
    expected = {
        "scalar": [0, 0, 3],
        "scalar_missing": [True, True, False],
        "array": [[1, 0], [3, 4], [5, 6]],
        "array_missing": [[False, True], [False, False], [False, False]],
        "both": [[1, 0], [0, 0], [5, 6]],
        "both_missing": [[False, True], [True, True], [False, False]],
        "ragged": [[0], [], [1, 0]],
        "ragged_missing": [[True], [], [False, True]],
    }
    manifest = convert(sources)
    records = next(iter(tf.data.TFRecordDataset(manifest.shard_paths()).batch(3)))
    for batch in (
        arrays(manifest, missing="mask"),
        next(iter(load(manifest, missing="mask"))),
        npy2tfrec.parser(manifest, missing="mask")(records),
    ):
        assert {name: [np.asarray(row).tolist() for row in values] for name, values in batch.items()} == expected


def test_every_split_and_a_like_dataset_get_the_same_masks():
    manifest = convert({"x": np.array([NAN, 1, 2, 3])}, split="train=0.5,val=0.5", ordered=True)
    for dataset, split in ((manifest, "val"), (convert({"x": np.ones(2)}, like=manifest), None)):
        assert arrays(dataset, split, missing="mask")["x_missing"].tolist() == [False, False]


def test_the_advice_for_a_gap_in_text_works():
    manifest = convert(pa.table({"city": ["a", None], "n": [1, None]}))
    with pytest.warns(UserWarning, match='pass missing={"city": "unknown"}') as caught:
        batches(manifest, missing="mean")
    assert len(caught) == 1 and 'missing="mean"' not in str(caught[0].message)
    assert arrays(manifest, missing={"city": "unknown"})["city"].tolist() == [b"a", b"unknown"]
