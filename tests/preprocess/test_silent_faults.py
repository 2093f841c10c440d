"""What would reach a model wrongly, or upset the user's process, without a word."""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import arrays, convert, lists, part_size, run

import npy2tfrec
from npy2tfrec import SourceError, UsageError, batches, load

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


@pytest.mark.parametrize(
    "options",
    [
        *({name: "false"} for name in ("overwrite", "append", "resume", "shuffle", "stats", "no_stats", "quoting")),
        {"float32": ["a"]},
        {"ordered": 2},
        {"overwrite": []},
        {"header": 0},
        {"header": 1},
        {"header": "infer"},
    ],
    ids=str,
)
def test_a_switch_of_convert_takes_only_a_bool(options):
    npy2tfrec.convert({"n": np.arange(3)}, "data")
    with pytest.raises(UsageError, match=f"{next(iter(options))}="):
        npy2tfrec.convert({"n": np.arange(5)}, "data", **options)
    assert lists("data") == {"n": [0, 1, 2]}


@pytest.mark.parametrize(
    "options",
    [
        *({name: "false"} for name in ("shuffle", "drop_remainder", "as_dict", "one_hot")),
        {"encode": "ordinal"},
        {"normalize": ["Age"]},
        {"pad": {"y": -100}},
        {"pad": 128},
        {"shuffle": np.ones(2, bool)},
        {"memory_mb": True},
    ],
    ids=str,
)
def test_a_switch_of_the_loaders_takes_only_a_bool(options):
    with pytest.raises(UsageError, match=f"{next(iter(options))}="):
        batches(convert({"n": np.arange(3)}), **options)


def test_the_other_functions_check_their_options_too():
    manifest = convert({"n": np.arange(3)})
    with pytest.raises(UsageError, match="one_hot="):
        npy2tfrec.parser(manifest, one_hot="false")
    with pytest.raises(UsageError, match="workers="):
        npy2tfrec.verify(manifest, workers="2")


@pytest.mark.parametrize("on", [True, np.True_, 1, np.int8(1)])
def test_a_switch_takes_numpy_bools_and_0_or_1(on):
    manifest = convert({"x": np.arange(3.0)}, float32=on, shuffle=0)
    assert (
        next(iter(batches(manifest, as_dict=on, shuffle=np.False_)))["x"].tobytes() == np.float32([0, 1, 2]).tobytes()
    )


def test_encoded_names_follow_the_options_of_load():
    table = {"heat": np.arange(9.0), "demand": np.arange(9.0) ** 2, "day": np.array(list("abcabcabc"))}
    manifest = convert(table, label="demand")
    days = ["day=a", "day=b", "day=c", "day=<unknown>"]
    for options, names in (
        ({"window": 2}, ["heat", "demand", *days]),
        ({"label": "heat"}, ["demand", *days]),
        ({"features": "heat"}, ["heat"]),
    ):
        assert manifest.encoded_names(**options) == names
        assert next(iter(batches(manifest, encode=True, **options)))[0].shape[-1] == len(names)


def test_the_printed_line_trains_on_images_with_a_text_label(tf):
    y = np.arange(256) % 2
    np.save("x.npy", (np.random.default_rng(0).normal(size=(256, 4, 4, 3)) + y[:, None, None, None]).astype("float32"))
    np.save("y.npy", np.array(["cat", "dog"])[y])
    line = run("convert", "x.npy", "y.npy", "--label", "y", "-o", "data").stdout.rpartition("Load it with: ")[2]
    assert 'encode="labels"' in line
    tf.keras.utils.set_random_seed(0)
    model = tf.keras.Sequential([tf.keras.layers.Flatten(), tf.keras.layers.Dense(2, "softmax")])
    model.compile(tf.keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy", metrics=["accuracy"])
    assert model.fit(eval(line), epochs=5, shuffle=False, verbose=0).history["accuracy"][-1] > 0.9
    x, ids = next(iter(batches("data", encode="labels", batch_size=256)))
    assert np.array_equal(x, np.load("x.npy")) and np.array_equal(ids, y)


def test_converting_leaves_the_filters_of_warnings_alone(monkeypatch):
    for number in range(40):
        np.save(f"{number}.npy", np.zeros(number + 1))
    with monkeypatch.context() as patch:
        patch.setattr(warnings.catch_warnings, "__enter__", lambda self: pytest.fail("it is not thread-safe"))
        manifest = convert("x={id}.npy", workers=4)
    assert manifest.splits["train"].rows == 40


def test_load_leaves_the_allocator_alone_and_lets_the_process_end():
    program = """
import numpy as np, npy2tfrec
npy2tfrec.convert(np.ones((5000, 30)), "data")
dataset = npy2tfrec.load("data", memory_mb=0.1)
assert b"GeneratorDataset" not in dataset._as_serialized_graph().numpy()
iterator = iter(dataset)
next(iterator)
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=100).returncode == 0


def test_value_counts_have_a_budget_in_which_labels_and_text_come_first():
    n = np.arange(2000)
    table = {f"f{i}": (n + i) % 900 for i in range(400)} | {"flag": n % 2, "y": n % 950, "word": (n % 800).astype(str)}
    found = []
    for size in (8 << 20, 1 << 20):
        with part_size(size):
            statistics = convert(pa.table(table), label="y").splits["train"].statistics
        found.append({name: len(facts["counts"]) for name, facts in statistics.items() if "counts" in facts})
    assert found == [{"flag": 2, "y": 950, "word": 800}] * 2 and statistics["f0"]["max"] == 899


@pytest.mark.parametrize("distinct", [False, True])
@pytest.mark.parametrize("options", [{}, {"split": "train=0.5,val=0.5", "ordered": True}])
def test_parquet_rows_that_are_far_larger_than_the_rest_get_parts_of_their_own(monkeypatch, distinct, options):
    monkeypatch.setattr("npy2tfrec._sources.formats.parquet.LARGEST_PART_BYTES", 1 << 20)
    texts = ["a"] * 60_000 + [f"{n * distinct:05d}" * 1000 for n in range(3000)]
    pq.write_table(pa.table({"text": texts}), "t.parquet")
    np.save("n.npy", np.arange(len(texts)))
    decoded, from_batches = [], pa.Table.from_batches

    class Table:
        def from_batches(found):
            decoded.append(sum(batch.nbytes for batch in found))
            return from_batches(found)

    with part_size(1 << 20), monkeypatch.context() as patch:
        patch.setattr(pa, "Table", Table)
        manifest = convert(["t.parquet", "n.npy"], **options)
    rows = [row for split in manifest.splits for row in zip(*lists(manifest, split).values(), strict=True)]
    assert rows == list(zip(texts, range(len(texts)), strict=True)) and max(decoded) < 5 << 20


def test_stratifying_does_not_depend_on_how_its_counts_are_stored(monkeypatch):
    table, options = {"n": np.arange(3000), "y": np.arange(3000) % 70}, {"split": "a=0.5,b=0.5", "stratify": "y"}
    expected = lists(convert(table, **options), "b")
    monkeypatch.setattr("npy2tfrec._convert.class_counts._COUNTS_PER_NOTE", 200)
    with part_size(5000):
        assert lists(convert(table, **options), "b") == expected


@pytest.mark.parametrize("delimiter", [",", "\t", " "])
def test_too_many_columns_are_refused_but_a_long_cell_is_not(delimiter):
    Path("wide.csv").write_text((delimiter.join(["1"] * 150_000) + "\n") * 3)
    with pytest.raises(SourceError, match="150,000 columns, and the limit is 100,000"):
        convert("wide.csv")
    cell = delimiter.join(["w"] * 150_000)
    Path("long.csv").write_text(f'n,text\n1,"{cell}"\n2,"{cell}"\n')
    assert lists(convert("long.csv")) == {"n": [1, 2], "text": [cell] * 2}
