"""`rows` as a random-access view, and the names for parts of splits."""

import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import convert, run, same_bits

import npy2tfrec
from npy2tfrec import DatasetError, UsageError, batches, rows

ROWS = 3000


@pytest.fixture(scope="module", params=["fixed", "varying", "gzip"])
def data(request, tmp_path_factory):
    columns = {"n": np.arange(ROWS), "x": np.arange(ROWS * 6, dtype="float32").reshape(ROWS, 2, 3)}
    if request.param != "fixed":
        columns["tokens"] = pa.array([[n] * (n % 4) for n in range(ROWS)])
    options = {"compression": "gzip" if request.param == "gzip" else "none", "shard_mb": 0.1, "id": "n"}
    split = {"train": 0.8, "val": 0.2}
    return npy2tfrec.convert(columns, tmp_path_factory.mktemp("rows"), split=split, ordered=True, **options)


numbers = st.integers(-2400, 2399)


@settings(max_examples=40)
@given(key=st.slices(2400) | st.lists(numbers, max_size=30))
def test_rows_index_like_an_array(data, key):
    found, expected = rows(data)[key], np.arange(2400)[key]
    assert same_bits(found["n"], expected) and found["x"].shape == (len(expected), 2, 3)
    assert np.array_equal(found["x"][:, 0, 0], 6 * expected)
    if "tokens" in found:
        assert [own.tolist() for own in found["tokens"]] == [[n] * (n % 4) for n in expected]


def test_one_row_iteration_and_pickling(data):
    val = pickle.loads(pickle.dumps(rows(data, "val", features=["n", "x"])))
    assert len(val) == 600 and val[-1]["n"] == 2999 and val[np.int64(1)]["x"].shape == (2, 3)
    assert [row["n"] for row in val] == list(range(2400, 3000))
    assert val[np.arange(600) % 300 == 0]["n"].tolist() == [2400, 2700]
    assert repr(val).startswith('<Rows: 600 from "val"')
    for key in (600, -601, [1, 600], 2**70):
        with pytest.raises(IndexError):
            val[key]
    for key in ("n", 1.0, [0.5], True, None, [[1]], (slice(None), 0)):
        with pytest.raises(TypeError):
            val[key]


def test_a_dataloader_takes_rows_as_they_are(data):
    torch = pytest.importorskip("torch")
    loader = torch.utils.data.DataLoader(rows(data, "val", ["n", "x"]), batch_size=64, shuffle=True)
    found = list(loader)
    assert sorted(torch.cat([batch["n"] for batch in found]).tolist()) == list(range(2400, 3000))
    assert all(torch.equal(batch["x"][:, 0, 0], 6.0 * batch["n"]) for batch in found)


@pytest.mark.parametrize("text", [False, True])
def test_rows_checks_what_it_reads(text):
    def dataset(first):
        return convert({"n": np.arange(first, first + 9000)} | ({"t": np.array(["a"] * 9000)} if text else {}))

    manifest, other = dataset(0), dataset(1)
    shard = Path(manifest.shard_paths()[0])
    content = bytearray(shard.read_bytes())
    content[-6] ^= 1
    shard.write_bytes(content)
    assert rows(manifest)[0]["n"] == 0
    with pytest.raises(DatasetError, match=r"checksum.* to 8,999 of train"):
        rows(manifest)[-1]
    shard.write_bytes(Path(other.shard_paths()[0]).read_bytes())
    with pytest.raises(DatasetError, match="checksum"):
        rows(manifest)[5000]


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("train+val", range(3000)),
        ("all", range(3000)),
        ("val + train[:1]", [*range(2400, 3000), 0]),
        ("train[:10%]", range(240)),
        ("train[-10%:]", range(2160, 2400)),
        ("train[12.5%:50%]", range(300, 1200)),
        ("train[100:200]", range(100, 200)),
        ("train[-5:99999]", range(2395, 2400)),
        ("all[2390:2410]", range(2390, 2410)),
        ("val[:3]+val[1:4]", [2400, 2401, 2402, 2401, 2402, 2403]),
    ],
)
def test_parts_of_splits(data, split, expected):
    expected = list(expected)
    assert rows(data, split)[:]["n"].tolist() == expected
    for shuffle in (False, True, "rows"):
        found = batches(data, split, features="n", shuffle=shuffle, batch_size=50)
        assert len(found) == -(-len(expected) // 50)
        assert (sorted if shuffle else list)(np.concatenate(list(found))) == (sorted if shuffle else list)(expected)
    assert data.memory_bytes(split=split) == pytest.approx(data.memory_bytes() * len(expected) / 2400, rel=0.01)


def test_parts_of_splits_elsewhere(data):
    assert data.shard_paths("val+train") == data.shard_paths("val") + data.shard_paths("train")
    with pytest.raises(UsageError, match="not whole files"):
        data.shard_paths("train[:10%]")
    shown = run("inspect", data.path, "--split", "val[5:]+train", "--head", 1).stdout
    assert "2405" in shown and "Statistics are of all of val+train" in shown
    for split, message in (("train[5]", "Write it as"), ("train[:101%]", "has no 101%"), ("train[9:3]", "no rows")):
        with pytest.raises(UsageError, match=message):
            rows(data, split)
    with pytest.raises(UsageError, match='Did you mean "val"'):
        rows(data, "train+vall")


def test_windows_span_only_slices_that_meet(data):
    def windows(split):
        return np.concatenate(list(batches(data, split, features="n", window=2))).tolist()

    assert windows("train[-2:]+val[:1]") == [[2398, 2399], [2399, 2400]]
    assert windows("train[:2]+train[2:3]+train[4:6]+val[:2]") == [[0, 1], [1, 2], [4, 5], [2400, 2401]]


def test_common_slips_get_their_own_message():
    manifest = npy2tfrec.convert({"n": np.arange(4)}, "data", split="train=0.5,val=0.5")
    for split in ("train,val", ["train", "val"], "train:10"):
        with pytest.raises(npy2tfrec.UsageError, match="Write it as"):
            npy2tfrec.rows(manifest, split)
    with pytest.raises(TypeError, match="each of the 2 rows, not 3"):
        npy2tfrec.rows(manifest)[np.ones(3, bool)]
    Path("train").write_text("mine")
    for to, output in (("parquet", "train"), ("npy", ".")):
        with pytest.raises(npy2tfrec.UsageError, match="train is a file"):
            npy2tfrec.export(manifest, to, output)
    assert Path("train").read_text() == "mine"
