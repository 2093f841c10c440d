"""Held-out rows stay held out: declared splits are kept, and every write follows the dataset's split rule."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pictures
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import ROOT, convert, folder_of, part_size, run, write

import npy2tfrec
from npy2tfrec import Npy2TfrecError, SourceError, UsageError, batches

SHARES = {"train": 0.8, "val": 0.2}
RELEASED = ROOT / "tests/released/datasets_2"


def visits(start, stop):
    """Row n has the patient n % 50 and a later day than the rows before it."""
    n = np.arange(start, stop)
    day = np.datetime64("2020-01-01", "s") + n * 86_400
    return pd.DataFrame({"n": n, "patient": n % 50, "kind": np.where(n % 10, "common", "rare"), "day": day})


def tables(dataset):
    manifest = npy2tfrec.read_manifest(dataset)
    return {split: npy2tfrec.rows(manifest, split, decode=False).to_pandas() for split in manifest.splits}


def values(dataset, column="n"):
    return {split: table[column].tolist() for split, table in tables(dataset).items()}


def sizes(dataset):
    return {name: split.rows for name, split in npy2tfrec.read_manifest(dataset).splits.items()}


def in_two_splits(dataset, column):
    counts = Counter(value for own in values(dataset, column).values() for value in set(own))
    return {value for value, count in counts.items() if count > 1}


def append(rows, **options):
    return npy2tfrec.convert(rows, "data", append=True, **options)


@pytest.fixture
def declared():
    Path("d").mkdir()
    visits(0, 100).to_csv("d/train.csv", index=False)
    visits(100, 130).to_csv("d/test.csv", index=False)


SOURCES_WITH_SPLITS = {
    "folder": lambda: "d",
    "glob": lambda: "d/*.csv",
    "list": lambda: ["d/train.csv", "d/test.csv"],
    "named list": lambda: {"t": ["d/test.csv", "d/train.csv"]},
    "dataset": lambda: convert("d"),
}


@pytest.mark.parametrize("source", SOURCES_WITH_SPLITS.values(), ids=SOURCES_WITH_SPLITS)
@pytest.mark.parametrize("rule", [{}, {"stratify": "kind"}, {"ordered": True}])
def test_shares_and_folds_leave_a_declared_test_split_alone(declared, source, rule):
    assert sizes(convert(source())) == {"train": 100, "test": 30}
    with part_size(1000):
        divided = convert(source(), split=SHARES, **rule)
    folded = convert(source(), folds=5, **rule)
    assert sizes(divided) == {"train": 80, "val": 20, "test": 30}
    assert sizes(folded) == {f"fold{k}": 20 for k in range(5)} | {"test": 30}
    assert values(divided)["test"] == values(folded)["test"] == list(range(100, 130))
    assert values(divided)["val"] == values(convert("d/train.csv", split=SHARES, **rule))["val"]


def test_shares_redraw_the_splits_that_they_name(declared):
    visits(130, 150).to_csv("d/val.csv", index=False)
    assert sizes(convert("d", split={"train": 0.5, "val": 0.5})) == {"train": 60, "val": 60, "test": 30}
    assert sizes(convert("d", folds=2)) == {"fold0": 60, "fold1": 60, "test": 30}
    assert sizes(convert(convert("d", folds=2), split=SHARES)) == {"train": 96, "val": 24, "test": 30}
    assert sizes(convert("d", split=SHARES, allow="declared-splits")) == {"train": 120, "val": 30}
    with pytest.raises(UsageError, match="divides none of them"):
        convert("d", split={"a": 0.5, "b": 0.5})


def test_arrays_that_are_listed_by_name_keep_their_splits_and_partners():
    write(
        {"x_train.npy": np.arange(10), "x_test.npy": [10, 11], "y_train.npy": -np.arange(10), "y_test.npy": [-10, -11]}
    )
    sources = ["x=x_train.npy", "x=x_test.npy", "y=y_test.npy", "y=y_train.npy"]
    found = tables(convert(sources, split=SHARES))
    assert found["test"]["x"].tolist() == [10, 11] and len(found["val"]) == 2
    assert all((table["x"] == -table["y"]).all() for table in found.values())
    np.savez("all.npz", x_train=np.arange(10), x_test=[10, 11])
    assert values(convert("all.npz", split=SHARES), "x") == {split: own["x"].tolist() for split, own in found.items()}


def test_a_pattern_with_ids_keeps_the_splits_of_its_folders():
    for split, numbers in {"train": range(8), "val": range(8, 10), "test": range(10, 13)}.items():
        for n in numbers:
            pictures.save(f"d/{split}/images/{n}.png", pictures.noise(4, 4, n))
            write({f"d/{split}/labels/{n}.npy": n})
    patterns = ["image=d/*/images/{id}.png", "n=d/*/labels/{id}.npy"]
    assert values(convert(patterns)) == {"train": list(range(8)), "val": [8, 9], "test": [10, 11, 12]}
    assert values(convert(patterns, split=SHARES))["test"] == values(convert(patterns, folds=2))["test"] == [10, 11, 12]
    Path("d/test/labels/10.npy").rename("d/train/labels/10.npy")
    with pytest.raises(UsageError, match='"train", and its partner in "test"'):
        convert(patterns)


def test_folders_of_images_keep_their_test_split():
    for n, (split, kind) in enumerate([("train", "a"), ("train", "b")] * 5 + [("test", "a"), ("test", "b")]):
        pictures.save(f"d/{split}/{kind}/{n}.png", pictures.noise(4, 4, n))
    for source in ("d", ["d/train", "d/test"]):
        assert sizes(convert(source, split=SHARES, stratify="label")) == {"train": 8, "val": 2, "test": 2}


def test_an_append_keeps_declared_splits_and_asks_about_a_lone_test_file(declared):
    npy2tfrec.convert(visits(200, 300), "data")
    with pytest.raises(UsageError, match='named for the split "test"'):
        append("d/test.csv")
    assert sizes(append("d", split=SHARES)) == {"train": 180, "val": 20, "test": 30}


def test_a_grouped_dataset_is_divided_anew_by_its_groups():
    npy2tfrec.convert(visits(0, 500), "data", split=SHARES, group="patient")
    for options in ({"split": {"train": 0.5, "val": 0.5}}, {"folds": 3}, {"split": {"train": 0.9, "test": 0.1}}):
        again = convert("data", **options)
        assert not in_two_splits(again, "patient") and sum(sizes(again).values()) == 500
    for options in ({"stratify": "kind"}, {"group": "kind"}, {"ordered": True}):
        with pytest.raises(UsageError, match='(?s)was split with group="patient".*allow="split-rule"'):
            convert("data", split=SHARES, **options)
    assert in_two_splits(convert("data", split=SHARES, allow="split-rule"), "patient")


def test_groups_that_are_not_stored_cannot_be_divided_anew():
    npy2tfrec.convert(visits(0, 500), "data", split=SHARES, group="patient", drop="patient")
    with pytest.raises(UsageError, match='does not have that column.\n.*id="patient"'):
        convert("data", folds=3)
    with pytest.raises(UsageError, match="could put a group in two splits"):
        append(visits(500, 510), split="train")


@pytest.mark.parametrize("options", [{}, {"drop": "patient"}])
def test_recompressing_keeps_the_groups_together_in_the_next_append(options):
    npy2tfrec.convert(visits(0, 500), "data", split=SHARES, group="patient", seed=3, **options)
    assert run("convert", "data", "-o", "data", "--overwrite", "--compression", "gzip").returncode == 0
    train, val = ({n % 50 for n in own} for own in values(append(visits(500, 1000), split=SHARES)).values())
    assert not train & val and len(train | val) == 50


def test_a_dataset_cut_in_time_is_cut_anew_in_time():
    npy2tfrec.convert(visits(0, 100).drop(columns="day"), "data", split=SHARES, ordered=True)
    append(visits(100, 200).drop(columns="day"), split=SHARES)
    assert values("data")["val"] == [*range(80, 100), *range(180, 200)]
    for source in ("data", convert(convert("data", compression="gzip"))):
        again = convert(source, split={"train": 0.6, "val": 0.4})
        assert values(again) == {"train": list(range(120)), "val": list(range(120, 200))}
        assert len(batches(again, window=2, batch_size=1)) == 119
    with pytest.raises(UsageError, match="would change that order"):
        convert("data", split={"val": 0.5, "train": 0.5})
    with pytest.raises(UsageError, match="the order of its rows is lost"):
        convert(convert("data", shuffle=True), split=SHARES)


def test_recompressing_keeps_class_ids_scaling_and_how_files_are_read():
    write({"a.csv": "x,y\n1,dog\n3,eel\n", "b.csv": "x,y\n50,cat\n", "c.csv": "x,y\n-1,dog\n"})
    first = npy2tfrec.convert("a.csv", "data", label="y", null="-1")
    appended = append("b.csv")
    again = npy2tfrec.convert("data", "data", overwrite=True, compression="gzip")
    assert again.training == appended.training and again.training["x"] == first.training["x"]
    assert again.class_names() == ["dog", "eel", "cat"]
    assert npy2tfrec.rows(append("c.csv")).to_arrow()["x"].to_pylist() == [1, 3, 50, None]
    assert convert(convert("b.csv", like=first), compression="gzip").training == first.training


def test_dividing_anew_scales_by_the_new_train_rows():
    again = convert(convert({"x": np.arange(100.0)}, split=SHARES, ordered=True), split={"train": 0.5, "val": 0.5})
    assert again.training["x"]["mean"] == 24.5


def test_an_append_with_shares_follows_the_classes():
    npy2tfrec.convert(visits(0, 100), "data", split=SHARES, stratify="kind")
    for start in range(100, 600, 100):
        assert (
            Counter(values(append(visits(start, start + 100), split=SHARES), "kind")["val"])["rare"] == start // 50 + 2
        )


def test_an_append_cannot_train_on_what_follows_the_held_out_days():
    npy2tfrec.convert(visits(0, 100), "data", split=SHARES, ordered=True)
    for split in (SHARES, "train"):
        with pytest.raises(SourceError, match="holds out its latest rows"):
            append(visits(100, 200), split=split)
    with pytest.raises(SourceError, match="holds out its latest rows"):
        append(visits(-9, 0), split="test")
    append(visits(100, 200), split="val")
    assert values(convert("data", split=SHARES))["val"] == list(range(160, 200))
    assert values(append(visits(200, 300), split=SHARES, ordered=True))["val"][-21:] == [199, *range(280, 300)]


def test_an_append_to_one_split_cannot_leak_a_group():
    npy2tfrec.convert(visits(0, 500), "data", split=SHARES, group="patient")
    with pytest.raises(SourceError, match='would go to "train", and its "patient" is in "val"'):
        append(visits(500, 550), split="train")
    new = visits(500, 550).assign(patient=lambda table: table["patient"] + 1000)
    append(new, split="test")
    append(pd.concat([new, visits(550, 600)]).assign(n=range(1000, 1100)), split=SHARES)
    assert not in_two_splits("data", "patient") and sizes("data")["test"] == 100


def test_a_group_in_two_declared_splits_is_refused(declared):
    with pytest.raises(SourceError, match="would leak a group"):
        convert("d", split=SHARES, group="patient")
    assert sizes(convert("d", split=SHARES, group="patient", allow="split-rule"))["test"] == 30


@pytest.mark.parametrize("split", [SHARES, "train", "test"])
@pytest.mark.parametrize("later", [(0, 1000), (950, 2000)], ids=["the same", "overlapping"])
def test_rows_cannot_be_appended_twice(split, later):
    visits(0, 1000).to_csv("a.csv", index=False)
    visits(*later).to_csv("b.csv", index=False)
    before = npy2tfrec.convert("a.csv", "data", split=SHARES)
    with pytest.raises(SourceError, match='(?s)already has.*drop_duplicates=True.*allow="duplicates"'):
        append("b.csv", split=split)
    assert npy2tfrec.read_manifest("data") == before
    assert sum(sizes(append("b.csv", split=split, allow="duplicates")).values()) == 1000 + later[1] - later[0]


def test_new_shares_cannot_train_on_rows_later_than_a_split_that_they_leave_alone():
    npy2tfrec.convert(visits(0, 200), "data", split=SHARES, ordered=True)
    append(visits(200, 300), split="test")
    append(visits(300, 400), split="val")
    with pytest.raises(SourceError, match='(?s)holds out rows from 2020-07-19.*every split, with time="day"'):
        convert("data", split=SHARES)
    found = values(convert("data", split={"train": 0.5, "val": 0.25, "test": 0.25}, time="day"))
    assert found == {"train": list(range(200)), "val": list(range(200, 300)), "test": list(range(300, 400))}


def test_a_file_with_all_the_stored_rows_and_many_more_cannot_be_appended():
    npy2tfrec.convert(visits(0, 100), "data", split=SHARES)
    with pytest.raises(SourceError, match="already has 100 of these 20,000 rows"):
        append(visits(0, 20_000), split=SHARES)


def test_rows_that_are_stored_twice_cannot_be_appended_again():
    npy2tfrec.convert(pd.concat([visits(0, 100)] * 2), "data", split=SHARES)
    with pytest.raises(SourceError, match="already has 100 of these 100 rows"):
        append(visits(0, 100), split=SHARES)


def test_the_shards_of_a_grouped_dataset_are_not_divided_as_loose_files():
    npy2tfrec.convert(visits(0, 200), "data", split=SHARES, group="patient")
    with pytest.raises(UsageError, match="(?s)is a shard of a dataset.*Name the folder"):
        convert("data/*.tfrecord", split=SHARES)
    assert not in_two_splits(convert("data", split=SHARES), "patient")


def test_rows_that_are_equal_by_chance_are_appended():
    rng = np.random.default_rng(0)
    for number in range(5):
        table = {"a": rng.integers(0, 60, 1000), "b": rng.integers(0, 60, 1000)}
        npy2tfrec.convert(table, "data", split=SHARES, append=number > 0)
    assert sizes("data") == {"train": 4000, "val": 1000}


@pytest.fixture
def folded():
    npy2tfrec.convert({"x": np.arange(90.0)}, "data", folds=3)
    return append({"x": np.arange(1000.0, 1010)}, split="test")


def test_train_is_every_fold_and_all_is_not_trained_on(folded):
    assert sorted(np.concatenate(list(batches("data", shuffle=True)))) == list(range(90))
    with pytest.raises(UsageError, match='"all" includes "test"'):
        batches("data", "all", shuffle=True)
    assert len(npy2tfrec.rows("data", "all")) == 100 == len(batches("data", "all", batch_size=1))
    with pytest.raises(UsageError, match="folds=3"):
        append({"x": np.ones(3)}, split="train")


@pytest.mark.parametrize("options", [{"normalize": True}, {"encode": True}, {"missing": "mean"}])
def test_some_folds_are_never_scaled_with_the_others(folded, options):
    for split in ("fold1+fold2", "fold0"):
        with pytest.raises(UsageError, match="Pass fold=K"):
            batches("data", split, **options)
    [x] = batches("data", "fold1+fold2", fold=0, normalize=True, batch_size=90)
    assert x.mean() == pytest.approx(0, abs=1e-6) and len(batches("data", "fold0", allow="held-out", **options)) == 1


def test_an_unknown_check_is_an_error_everywhere(folded):
    for call in (
        lambda: convert("data", allow="duplicate"),
        lambda: npy2tfrec.Writer("other", allow=["duplicate"]),
        lambda: npy2tfrec.index("data", allow="duplicate"),
        lambda: batches("data", allow="duplicate"),
    ):
        with pytest.raises(UsageError, match='Did you mean "duplicates"'):
            call()
    assert run("convert", "data", "-o", "other", "--allow", "duplicates", "--allow", "nothing").returncode == 2


@pytest.mark.parametrize("rule", [{}, {"stratify": "kind"}, {"ordered": True}, {"group": "site"}])
def test_the_rows_of_one_image_share_a_split(rule):
    for n in range(20):
        pictures.save(f"{n}.png", pictures.noise(4, 4, n))
    n = np.arange(67)
    table = {"file": [f"{i * 20 // 67}.png" for i in n], "kind": n % 2, "site": n // 2}
    pd.DataFrame(table).to_csv("boxes.csv", index=False)
    with part_size(1000):
        manifest = convert("boxes.csv", image="file", split={"train": 0.5, "val": 0.5}, seed=1, **rule)
    assert not in_two_splits(manifest, "file_file") and sum(sizes(manifest).values()) == 67
    assert "group" not in rule or not in_two_splits(manifest, "site")


def test_copies_of_a_photo_share_a_split_also_after_an_append():
    for n in range(60):
        pictures.save(f"{'first' if n < 40 else 'later'}/{'ab'[n % 2]}/{n}.png", pictures.noise(8, 8, n % 25))
    npy2tfrec.convert("first", "data", split=SHARES, resize=4)
    assert not in_two_splits("data", "image") and len(set(values("data", "image")["val"])) == 5
    assert not in_two_splits(append("later", split=SHARES), "image") and sum(sizes("data").values()) == 60
    assert in_two_splits(convert("first", split=SHARES, allow="duplicates"), "image")


def test_identical_masks_do_not_tie_their_images():
    for n in range(10):
        pictures.save(f"img/{n}.png", pictures.noise(4, 4, n))
        pictures.save(f"seg/{n}.png", np.zeros((4, 4), "uint8"))
    manifest = convert(["image=img/{id}.png", "mask=seg/{id}.png"], label="mask", split=SHARES)
    assert sizes(manifest) == {"train": 8, "val": 2}


def test_a_released_dataset_has_the_rule_of_its_runs():
    shutil.copytree(RELEASED / "grouped_key_stored", "data")
    assert not in_two_splits(convert("data", folds=2, seed=5), "store")
    found = values(convert(RELEASED / "ordered_by_date", split={"train": 0.5, "val": 0.5}))
    assert found == {"train": list(range(24)), "val": list(range(24, 48))}


RULES = {
    "grouped": {"split": SHARES, "group": "patient"},
    "grouped without the key": {"split": SHARES, "group": "patient", "drop": "patient"},
    "ordered": {"split": SHARES, "ordered": True},
    "ordered by time": {"split": SHARES, "ordered": True, "time": "day"},
    "stratified": {"split": SHARES, "stratify": "kind"},
    "declared": {},
}
WAYS_TO_SPLIT = [
    {"split": SHARES},
    {"split": SHARES, "seed": 1},
    {"split": {"train": 0.5, "val": 0.5}},
    {"folds": 2},
    {"split": SHARES, "stratify": "kind"},
    {"split": SHARES, "group": "patient"},
]
STEPS = st.one_of(
    st.tuples(st.sampled_from(["append", "divide", "like"]), st.sampled_from(WAYS_TO_SPLIT)),
    st.tuples(st.just("append"), st.sampled_from([{"split": name} for name in ("train", "val", "test")])),
    st.tuples(st.just("recompress"), st.sampled_from([{"compression": "gzip"}, {"shard_mb": 0.01}])),
)


def assert_keeps_rule(rule, before, after, step):
    """`before` and `after` have the row numbers of each split."""
    if rule.startswith("grouped"):
        patients = [{n % 50 for n in own} for own in after.values()]
        assert sum(map(len, patients)) == len(set().union(*patients))
    elif rule.startswith("ordered") and "train" in after:
        assert all(min(own) > max(after["train"]) for split, own in after.items() if split != "train")
    elif rule == "stratified" and step in ("divide", "like"):
        drawn = [own for split, own in after.items() if own != before.get(split)]
        rare_share = np.mean([n % 10 == 0 for own in drawn for n in own] or [0])
        assert all(abs(sum(n % 10 == 0 for n in own) - rare_share * len(own)) < 1.5 for own in drawn)
    if step != "like":
        assert after.get("test", [])[: len(before.get("test", []))] == before.get("test", [])


@pytest.mark.slow
@settings(max_examples=80)
@given(st.sampled_from(list(RULES)), st.lists(STEPS, min_size=1, max_size=5))
@example("grouped", [("append", RULES["grouped"])])
@example("grouped", [("divide", RULES["grouped"])])
@example("grouped", [("like", RULES["grouped"])])
def test_any_sequence_of_writes_keeps_the_rule_or_is_refused(rule, steps):
    for name, rows in {"train": visits(0, 160), "test": visits(160, 200)}.items():
        rows.to_parquet(f"{name}.parquet")
    dataset = convert(["train.parquet", "test.parquet"] if rule == "declared" else visits(0, 200), **RULES[rule])
    expected, done = set(range(200)), 200
    for position, (step, options) in enumerate(steps):
        before, new, folder = values(dataset), visits(done, done + 100), folder_of(dataset)
        try:
            if step == "append":
                changed = npy2tfrec.convert(new, folder, append=True, **options)
            elif step == "like":
                changed = convert(new, like=folder, **options)
            else:
                changed = npy2tfrec.convert(folder, folder, overwrite=True, **options)
        except Npy2TfrecError as error:
            assert step != "recompress" and error.hint and values(folder) == before
            assert position > 0 or options != RULES[rule], "the dataset's own rule was refused"
            continue
        if step in ("append", "like"):
            expected = set(new["n"]) | (expected if step == "append" else set())
            done += 100
        after = values(changed)
        assert sorted(n for own in after.values() for n in own) == sorted(expected)
        assert_keeps_rule(rule, before, after, step)
        if step == "recompress":
            assert after == before and changed.training == dataset.training
        if step == "append":
            assert all(after[split][: len(own)] == own for split, own in before.items())
            added = {split: own[len(before.get(split, [])) :] for split, own in after.items()}
            if rule == "stratified" and not isinstance(options.get("split"), str):
                assert_keeps_rule(rule, {}, added, "divide")
        dataset = changed
