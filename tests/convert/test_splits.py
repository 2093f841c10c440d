"""Splits, the shuffle on disk, --like and --append."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import convert, files, folder_of, lists, part_size

import npy2tfrec
from npy2tfrec import SourceError, UsageError, batches

SHARES = {"train": 0.7, "val": 0.2, "test": 0.1}


def members(manifest, column="n"):
    return {split: lists(manifest, split)[column] for split in manifest.splits}


def frame(rows):
    n = np.arange(rows)
    return pd.DataFrame({"n": n, "kind": np.array(["a", "b", "b", "c", "c", "c", None])[n * 3 % 7], "user": n % 97})


@settings(max_examples=25)
@given(
    st.integers(200, 900),
    st.sampled_from([{}, {"stratify": "kind"}, {"group": "user"}, {"ordered": True}]),
    st.integers(0, 9),
)
def test_splits_are_disjoint_complete_exact_and_the_same_for_any_part_size(rows, rule, seed):
    table = frame(rows)
    table.to_csv("t.csv", index=False)
    found = members(convert(table, split=SHARES, seed=seed, **rule))
    with part_size(3000):
        assert members(convert("t.csv", split=SHARES, seed=seed, workers=3, **rule)) == found
    assert sorted(n for own in found.values() for n in own) == list(range(rows))
    assert all(own == sorted(own) for own in found.values()) and list(found) == list(SHARES)
    kinds = table["kind"].fillna("") if "stratify" in rule else pd.Series([""] * rows)
    if "group" in rule:
        assert sum(len({n % 97 for n in own}) for own in found.values()) == 97
    else:
        for split, own in found.items():
            counts = Counter(kinds[own])
            assert all(abs(counts[kind] - SHARES[split] * total) < 1 for kind, total in Counter(kinds).items())
    assert (found["train"][-1] < found["val"][0] < found["test"][0] == found["val"][-1] + 1) == ("ordered" in rule)


def test_a_random_split_is_spread_out_and_follows_the_seed():
    one, two = (members(convert({"n": np.arange(20_000)}, split=SHARES, seed=seed))["val"] for seed in (0, 1))
    assert np.abs(np.histogram(one, 10)[0] - 400).max() < 70 and 650 < len(set(one) & set(two)) < 950


def test_rare_classes_do_not_all_go_to_train():
    manifest = convert({"n": np.arange(100)}, split="train=0.8,val=0.2", stratify="n")
    assert [split.rows for split in manifest.splits.values()] == [80, 20]


def test_stratifying_by_a_column_whose_type_changes_late():
    Path("t.csv").write_text("n,k\n" + "".join(f"{n},{n % 2}\n" for n in range(1000)) + "1000,x\n1001,x\n")
    with part_size(2000):
        found = members(convert("t.csv", split="a=0.5,b=0.5", stratify="k"), "k")
    assert Counter(found["a"]) == Counter(found["b"]) == {"0": 250, "1": 250, "x": 1}


def test_a_column_can_name_the_split():
    manifest = convert(pa.table({"n": [0, 1, 2], "fold": ["val", "train", "val"]}), split_column="fold")
    assert members(manifest) == {"val": [0, 2], "train": [1]} and manifest.inputs == ("n",)
    for value in ("../up", None):
        with pytest.raises(SourceError, match=r"(?i)row 1.*cannot name a split"):
            convert(pa.table({"n": [0, 1], "fold": ["a", value]}), split_column="fold")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"split": "a=0.99,b=0.01"}, SourceError, '"b" would be empty'),
        ({"split": "a=0.5,b=0.4"}, UsageError, "add up to 1"),
        ({"split": "../a"}, UsageError, "cannot name a split"),
        ({"stratify": "n"}, UsageError, "only one split"),
        ({"split": SHARES, "group": "m"}, UsageError, 'no column "m"'),
        ({"split": SHARES, "group": "n", "ordered": True}, UsageError, "cannot be used with"),
    ],
)
def test_impossible_splits_are_refused_and_leave_nothing(options, error, message):
    with pytest.raises(error, match=message):
        npy2tfrec.convert({"n": np.arange(10)}, "deep/out", **options)
    assert not Path("deep").exists()


@pytest.mark.slow
def test_the_disk_shuffle_is_uniform_seeded_and_keeps_rows_whole():
    n = np.arange(20_000)
    sources = {"n": n, "t": pa.array([str(i) for i in n])}
    with part_size(100_000):
        found = lists(convert(sources, shuffle=True, memory_mb=0.01))
        assert found == lists(convert(sources, shuffle=True)) != lists(convert(sources, shuffle=True, seed=1))
    assert sorted(found["n"]) == n.tolist() and found["t"] == list(map(str, found["n"]))
    assert np.abs(np.histogram2d(n, found["n"], 10)[0] - 200).max() < 60
    assert abs(np.corrcoef(found["n"][1:], found["n"][:-1])[0, 1]) < 0.03


@pytest.fixture
def trained():
    Path("train.csv").write_text("key,a,b,t,y\n01,1,0.5,x,no\n02,3,1.5,z,yes\n03,NA,1,x,yes\n")
    return convert("train.csv", label="y", id="key", float32=True, null="-")


def test_like_keeps_schema_statistics_and_class_ids(trained):
    Path("new.csv").write_text("t,extra,b,a,key\nq,1,-,3,7\nz,1,0.1,1,8\n")
    manifest = convert("new.csv", like=trained.path)
    assert (list(manifest.splits), manifest.labels, manifest.ids) == (["test"], (), ("key",))
    assert lists(manifest) == {"key": ["7", "8"], "a": [3, 1], "b": [None, np.float32(0.1)], "t": ["q", "z"]}
    x = next(iter(batches(manifest.path, encode=True)))
    np.testing.assert_allclose(x, [[1, 0, 0, 0, 1], [-1, -0.9 / np.std([0.5, 1.5, 1]), 0, 1, 0]], rtol=1e-6)
    Path("labelled.csv").write_text("key,a,b,t,y\n1,1,1,x,yes\n")
    assert next(iter(batches(convert("labelled.csv", like=trained.path).path, encode=True)))[1].tolist() == [1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("key,a,b,t,y\n1,1.5,1,x,no\n", 'line 2, column "a": 1.5'),
        ("key,a,b,t,y\n1,1,1,x,no\n1,one,1,x,no\n", 'line 3, column "a": "one"'),
        ("key,b,t,y\n1,1,x,no\n", 'lacks "a"'),
    ],
)
@pytest.mark.parametrize("mode", ["like", "append"])
def test_stored_types_never_widen(trained, text, message, mode):
    Path("new.csv").write_text(text)
    before = files(folder_of(trained))
    with pytest.raises(SourceError, match=message):
        convert("new.csv", like=trained.path) if mode == "like" else npy2tfrec.convert(
            "new.csv", folder_of(trained), append=True
        )
    assert files(folder_of(trained)) == before


def test_like_takes_a_lone_array_and_a_pack():
    np.save("train_x", np.ones((3, 2)))
    np.save("test_x", np.full((1, 2), 0.1))
    assert lists(convert("test_x.npy", like=convert("train_x.npy", float32=True).path)) == {
        "train_x": [[np.float32(0.1)] * 2]
    }
    packed = convert(pa.table({"a": [1], "b": [2]}), pack="x", dtype={"x": "int8"})
    assert lists(convert(pa.table({"b": [5], "a": [4]}), like=packed.path)) == {"x": [[4, 5]]}
    with pytest.raises(SourceError, match="cannot hold 0.1 exactly"):
        convert("test_x.npy", like=convert({"x": np.ones((1, 2), "float32")}).path)


def test_append_merges_statistics_and_keeps_what_a_model_relies_on():
    table = frame(900).assign(v=np.random.default_rng(0).normal(1e9, 1, 900))
    first = npy2tfrec.convert(table[:6], "data", label="user")
    grown = npy2tfrec.convert(table[6:].iloc[:, ::-1], "data", append=True, label="user")
    whole = convert(table, label="user")
    assert lists(grown) == lists(whole) and grown.training == first.training and len(grown.runs) == 2
    for name, facts in whole.splits["train"].statistics.items():
        merged = grown.splits["train"].statistics[name]
        assert merged.pop("counts", None) == facts.pop("counts", None) and merged == pytest.approx(facts, rel=1e-6)


def test_append_adds_a_split_once_and_names_what_is_wrong():
    npy2tfrec.convert({"n": np.arange(3)}, "data", compression="gzip")
    for _ in range(2):
        manifest = npy2tfrec.convert({"n": np.arange(3, 5)}, "data", append=True, split="val", resume=True)
    assert members(manifest) == {"train": [0, 1, 2], "val": [3, 4]} and manifest.shard_paths("val")[0].endswith(".gz")
    assert members(npy2tfrec.convert({"n": np.arange(5, 7)}, "data", append=True, split="val", resume=True))["val"] == [
        3,
        4,
        5,
        6,
    ]
    for sources, options, message in [
        ({"n": np.arange(2)}, {}, "split="),
        ({"n": np.ones((2, 3), int)}, {"split": "val"}, '"n": its shape is'),
        ({"n": np.arange(2), "m": np.arange(2)}, {"split": "val"}, 'drop="m"'),
        ({"n": np.arange(2)}, {"split": "val", "dtype": "n=int8"}, "would change the schema"),
    ]:
        with pytest.raises(npy2tfrec.Npy2TfrecError, match=message):
            npy2tfrec.convert(sources, "data", append=True, **options)


def test_an_append_cannot_leak_a_group():
    npy2tfrec.convert(frame(300), "data", split=SHARES, group="user", seed=4)
    users = members(npy2tfrec.convert(frame(500), "data", append=True, split=SHARES), "user")
    assert sum(len(set(own)) for own in users.values()) == 97
    with pytest.raises(UsageError, match="leak"):
        npy2tfrec.convert(frame(500), "data", append=True, split=SHARES, seed=5)


@pytest.mark.parametrize("as_type", [float, str, "int16"])
def test_a_group_stays_put_when_a_later_file_has_it_in_another_type(as_type):
    groups, options = np.arange(200), {"split": SHARES, "group": "g", "drop": "g"}
    before = members(npy2tfrec.convert({"g": groups, "n": groups}, "data", **options))
    npy2tfrec.convert({"g": groups.astype(as_type), "n": groups}, "data", append=True, **options)
    after = members(npy2tfrec.convert({"g": groups[:1], "n": groups[:1]}, "data", append=True, **options))
    assert {split: sorted(set(own)) for split, own in after.items()} == before


def test_an_append_cannot_mix_compressions():
    npy2tfrec.convert(np.ones(2), "data")
    with pytest.raises(UsageError, match="cannot read a mix"):
        npy2tfrec.convert(np.ones(2), "data", append=True, compression="gzip")


@pytest.mark.parametrize("name", ["訓練", "𠮷田", "hold-out.2"])
def test_a_split_may_have_any_letters(name):
    npy2tfrec.convert({"n": np.arange(2)}, "data")
    assert members(npy2tfrec.convert({"n": np.arange(3)}, "data", split=name, overwrite=True)) == {name: [0, 1, 2]}
    assert len(files("data")) == 3


def test_stratifying_does_not_depend_on_how_its_counts_are_stored(monkeypatch):
    table, options = {"n": np.arange(3000), "y": np.arange(3000) % 70}, {"split": "a=0.5,b=0.5", "stratify": "y"}
    expected = lists(convert(table, **options), "b")
    monkeypatch.setattr("npy2tfrec._convert.inference.class_counts._COUNTS_PER_ENTRY", 200)
    with part_size(5000):
        assert lists(convert(table, **options), "b") == expected
