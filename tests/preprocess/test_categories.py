"""Ids of categories and classes: they index their names, never move, and are refused where they would mean nothing."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import arrays, convert, folder_of, run, write

import npy2tfrec
from npy2tfrec import UsageError, batches

pytestmark = pytest.mark.filterwarnings("ignore")


def whole(dataset, split=None, **options):
    return next(iter(batches(dataset, split, batch_size=10_000, **options)))


@pytest.mark.parametrize("name_of", [lambda n: f"user{n}", lambda n: 7 * n], ids=["text", "numbers"])
@pytest.mark.parametrize("how", [{}, {"folds": 2}], ids=str)
def test_appended_categories_get_ids_after_the_earlier_ones(name_of, how):
    earlier, later = [name_of(n) for n in range(400, 1000)], [name_of(n) for n in range(400)]
    before = npy2tfrec.convert(pd.DataFrame({"user": earlier}), "data", categorical="user", **how)
    after = npy2tfrec.convert(pd.DataFrame({"user": later}), "data", append=True, **how)
    vocabulary = after.vocabulary("user")
    assert vocabulary[:600] == before.vocabulary("user") and sorted(vocabulary) == sorted(earlier + later)
    for manifest in (after, convert(after, compression="gzip")):
        stored = npy2tfrec.rows(manifest, "train").to_pandas()["user"].tolist()
        assert [vocabulary[number - 1] for number in whole(manifest, "train", encode="ids")["user"]] == stored


def test_appended_classes_get_ids_and_weights():
    npy2tfrec.convert(pd.DataFrame({"x": [1, 2], "y": ["dog", "eel"]}), "data", label="y")
    manifest = npy2tfrec.convert(pd.DataFrame({"x": [3, 4], "y": ["cat", "dog"]}), "data", append=True)
    assert manifest.class_names() == ["dog", "eel", "cat"]
    assert whole(manifest, encode="labels")[1].tolist() == [0, 1, 2, 0]
    assert manifest.class_weights() == pytest.approx({0: 4 / 6, 1: 4 / 3, 2: 4 / 3})


def test_held_out_rows_and_new_data_add_no_category():
    manifest = npy2tfrec.convert(pd.DataFrame({"c": list("aabb")}), "data")
    npy2tfrec.convert(pd.DataFrame({"c": list("abz")}), "data", append=True, split="val")
    assert whole("data", "val", encode="ids")["c"].tolist() == [1, 2, 0]
    npy2tfrec.convert(pd.DataFrame({"c": list("abz")}), "new", like=manifest, split="train")
    assert npy2tfrec.convert(pd.DataFrame({"c": list("aby")}), "new", append=True).vocabulary("c") == ["a", "b"]


def test_categories_that_an_earlier_release_appended_without_ids_are_refused_until_they_get_them():
    npy2tfrec.convert(pd.DataFrame({"c": list("bbccbbcc")}), "data")
    document = npy2tfrec.convert(pd.DataFrame({"c": ["a"]}), "data", append=True).to_json()
    document["training"]["c"]["vocabulary"] = ["b", "c"]
    Path("data/manifest.json").write_text(json.dumps(document))
    with pytest.raises(UsageError, match='(?s)appended to train.*categorical="c"'):
        batches("data", encode="ids")
    assert whole(convert("data", categorical="c"), encode="ids")["c"].tolist() == [1, 1, 2, 2, 1, 1, 2, 2, 3]


@pytest.mark.parametrize("is_saved", [False, True])
def test_an_integer_categorical_is_a_category_and_has_no_mean(is_saved):
    source = pd.DataFrame({"shop": pd.Categorical([10, 30, None, 30]), "price": [1.0, 2, 3, 4]})
    if is_saved:
        source = source.to_parquet("t.parquet") or "t.parquet"
    manifest = convert(source)
    assert whole(manifest, encode="ids")["shop"].tolist() == [1, 2, 0, 2] and manifest.vocabulary("shop") == [10, 30]
    with pytest.raises(UsageError, match='(?s)would invent one.*missing={"shop": -1}'):
        batches(manifest, missing="mean")
    assert whole(manifest, missing={"shop": -1})["shop"].tolist() == [10, 30, -1, 30]


@pytest.mark.parametrize("classes", [[1, 2, 3], [-1, 1], [0, 10, 20], [1.0, 2.0]], ids=str)
def test_classes_that_do_not_count_from_zero_are_refused_until_they_are_categorical(classes):
    y = np.tile(classes, 30)
    sources = {"x": np.arange(len(y)), "y": y}
    manifest = convert(sources, label="y")
    for call in (manifest.class_names, lambda: batches(manifest, encode="labels")):
        with pytest.raises(UsageError, match='(?s)count from 0.*categorical="y"'):
            call()
    assert np.array_equal(whole(manifest)[1], y)
    assert np.array_equal(whole(manifest, encode="labels", allow="class-ids")[1], y)
    for categorical in (convert(sources, label="y", categorical="y"), convert(manifest, categorical="y")):
        assert np.array_equal(np.take(categorical.class_names(), whole(categorical, encode="labels")[1]), y)
        with pytest.raises(UsageError, match='(?s)not its class ids.*encode="labels"'):
            batches(categorical)


def test_a_class_that_train_lacks_does_not_shift_the_names():
    manifest = convert({"x": np.arange(60), "y": np.tile([0, 1, 3], 20)}, label="y")
    assert manifest.class_names() == [0, 1, 2, 3] and whole(manifest, encode="labels")[1][:3].tolist() == [0, 1, 3]


def test_the_load_line_names_the_flag_for_classes_from_one():
    write({"t.csv": "x,y\n" + "".join(f"{n},{n % 3 + 1}\n" for n in range(60))})
    assert "convert with --categorical y" in run("convert", "t.csv", "--label", "y", "-o", "a").stdout
    followed = run("convert", "t.csv", "--label", "y", "--categorical", "y", "-o", "b").stdout
    assert "encode=True" in followed and "convert with" not in followed


def test_whole_numbers_that_are_amounts_load_as_they_are():
    y = np.arange(100, 200)
    manifest = convert({"x": np.ones(100), "y": y}, label="y")
    assert all(np.array_equal(whole(manifest, encode=encode)[1], y) for encode in (False, True, "labels"))


@pytest.mark.parametrize(("tags", "encode"), [([[0, 1], [1]], False), ([["a", "b"], ["b"]], "labels")], ids=str)
@pytest.mark.parametrize("options", [{}, {"mask": True}, {"pad_value": {"words": 9}}], ids=str)
def test_padding_is_never_a_class_unless_that_is_asked_for(tags, encode, options):
    manifest = convert(pd.DataFrame({"words": [[5, 6], [7]], "tags": tags}), label="tags")
    with pytest.raises(UsageError, match='(?s)padded with 0.*pad_value={"tags": -100}'):
        batches(manifest, pad=True, encode=encode, **options)
    for value in (-100, 0):
        padded = whole(manifest, pad=True, encode=encode, **options | {"pad_value": {"tags": value}})[1]
        assert padded.tolist() == [[0, 1], [1, value]]


def test_a_row_without_a_class_is_not_given_to_a_sparse_loss():
    manifest = convert({"x": np.ones(3), "y": np.array([[1, 0], [0, 0], [0, 1]])}, label="y", one_hot="y")
    with pytest.raises(UsageError, match='(?s)rows without a class.*allow="class-ids"'):
        batches(manifest, one_hot=False)
    assert whole(manifest, one_hot=False, allow="class-ids")[1].tolist() == [0, -1, 1]


@pytest.mark.parametrize("encode", [True, "ids"])
def test_numbers_that_one_word_made_text_are_not_encoded(encode):
    prices = [f"{n}.5" for n in range(50)] * 3 + ["n.a."]
    write({"t.csv": "price,k\n" + "".join(f"{price},1\n" for price in prices)})
    manifest = convert("t.csv")
    with pytest.raises(UsageError, match=r'(?s)"price" is text only because of "n\.a\.".*null=\["n\.a\."\]'):
        batches(manifest, encode=encode)
    assert convert("t.csv", null=["n.a."]).encoded_names() == ["price", "k"]
    assert len(whole(manifest, encode="ids", allow="numbers-as-text")["price"]) == 151
    assert whole(convert("t.csv", categorical="price"), encode="ids")["price"].max() == 51


@pytest.mark.parametrize("values", [["1", "2", "3+"], ["02134", "10001", "90210"], ["a", "b", "7"]], ids=str)
def test_ordinary_categories_that_look_like_numbers_are_encoded(values):
    write({"t.csv": "c,k\n" + "".join(f"{value},1\n" for value in values * 10)})
    assert sorted(set(whole(convert("t.csv"), encode="ids")["c"])) == [1, 2, 3]


@pytest.mark.parametrize("spelled", [" {}", "{}.", "other {}"])
@pytest.mark.parametrize("is_append", [False, True])
def test_a_column_of_mostly_unknown_values_is_not_encoded(spelled, is_append):
    jobs = ["clerk", "smith", "nurse"] * 10
    manifest = convert(pd.DataFrame({"job": jobs, "age": range(30)}))
    later = pd.DataFrame({"job": list(map(spelled.format, jobs)), "age": range(30, 60)})
    if is_append:
        new = npy2tfrec.convert(later, folder_of(manifest), append=True, split="test")
    else:
        new = convert(later, like=manifest, split="test")
    with pytest.raises(UsageError, match='(?s)"job" in test.*not among those of train.*allow="unknown-values"'):
        batches(new, "test", encode=True)
    assert not whole(new, "test", encode="ids", allow="unknown-values")["job"].any()
    assert whole(new, "test", encode=True, features=["age"]).shape == (30, 1)
    assert len(arrays(new, "test")["job"]) == 30


def test_a_few_unknown_values_and_held_out_groups_are_ordinary():
    manifest = convert(pd.DataFrame({"job": ["clerk", "smith"] * 10}))
    new = convert(pd.DataFrame({"job": ["clerk", "smith", "smith", "nurse"]}), like=manifest)
    assert whole(new, encode="ids")["job"].tolist() == [1, 2, 2, 0]
    visits = pd.DataFrame({"patient": [f"p{n % 20}" for n in range(200)]})
    grouped = convert(visits, split={"train": 0.5, "val": 0.5}, group="patient")
    assert not whole(grouped, "val", encode="ids")["patient"].any()


@pytest.mark.parametrize(("name", "fix"), [("p.csv", {}), ("p.parquet", {"dtype": {"p": "float64"}})])
def test_a_label_that_one_word_made_text_gets_no_class_ids(name, fix):
    table = pd.DataFrame({"x": range(51), "p": [*map(str, np.arange(50) + 0.5), "n.a."]})
    table.to_csv("p.csv", index=False)
    table.to_parquet("p.parquet")
    with pytest.raises(UsageError, match='null=."n.a."') as refusal:
        batches(convert(name, label="p"), encode=True)
    assert ("dtype" in refusal.value.hint) == bool(fix)
    assert convert(name, label="p", null="n.a.", **fix).training["p"]["mean"] == 25


@pytest.mark.parametrize(
    ("tags", "converting", "loading"),
    [([[1], [1, 2]], {}, {"label": "y"}), ([[1], [1, 2]], {"stats": False}, {}), ([[1.0], [1.0, 2.0]], {}, {})],
)
def test_padding_is_refused_for_any_label_that_may_be_classes(tags, converting, loading):
    manifest = convert(pd.DataFrame({"x": [1, 2], "y": tags}), label=None if loading else "y", **converting)
    with pytest.raises(UsageError, match="pad_value"):
        batches(manifest, pad=True, **loading)
    [(_, y)] = batches(manifest, pad=True, pad_value={"y": -100}, **loading)
    assert y.tolist() == [[1, -100], [1, 2]]


def test_many_classes_from_one_with_few_rows_each_are_refused():
    table = {"x": np.zeros(400), "y": np.repeat(np.arange(1, 101), 4)}
    with pytest.raises(UsageError, match="categorical"):
        batches(convert(table, label="y"), encode="labels")
    with pytest.raises(UsageError, match="Without statistics"):
        batches(convert(table, label="y", stats=False), encode="labels")
