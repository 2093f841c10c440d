"""Several datasets as one. Each row's number tells which dataset it is from."""

import pickle

import numpy as np
import pytest
from support import folder_of

import npy2tfrec
from npy2tfrec import UsageError, from_arrays, mix

FIRST_BOOK = 1000


def table(first, rows):
    numbers = first + np.arange(rows, dtype=np.int64)
    return {"n": numbers, "size": numbers * 0.5, "kind": np.array(["a", "b"])[numbers % 2]}


@pytest.fixture
def corpus():
    options = {"label": "kind", "split": {"train": 0.8, "val": 0.2}, "ordered": True}
    npy2tfrec.convert(table(0, 500), "web", **options)
    npy2tfrec.convert(table(FIRST_BOOK, 50), "books", **options)
    return {"web": 0.7, "books": 0.3}


def numbers(batches):
    return np.concatenate([x["n"] for x, _ in batches])


@pytest.mark.parametrize("shuffle", [False, True, "rows"])
def test_an_epoch_has_the_shares_spread_evenly(corpus, shuffle):
    batches = npy2tfrec.batches(mix(corpus), batch_size=20, shuffle=shuffle)
    assert len(batches) == 22
    is_book = numbers(batches) >= FIRST_BOOK
    assert (len(is_book), is_book.sum()) == (440, 132)
    assert np.abs(np.cumsum(is_book) - 0.3 * np.arange(1, 441)).max() < 2


@pytest.mark.parametrize("shuffle", [False, True])
def test_all_rows_are_used_before_one_repeats_across_epochs(corpus, shuffle):
    batches = npy2tfrec.batches(mix(corpus, rows=100), shuffle=shuffle)
    drawn = np.concatenate([numbers(batches) for _ in range(6)])
    assert len(drawn) == 600
    assert sorted(drawn[drawn < FIRST_BOOK][:400]) == list(range(400))
    for start in (0, 40, 80):
        assert sorted(drawn[drawn >= FIRST_BOOK][start : start + 40]) == list(range(FIRST_BOOK, FIRST_BOOK + 40))


def test_other_splits_are_joined_end_to_end(corpus):
    npy2tfrec.convert(table(2000, 10), "without_val", label="kind")
    expected = [*range(400, 500), *range(1040, 1050)]
    mixed = mix(corpus | {"without_val": 1}, rows=7)
    assert numbers(npy2tfrec.batches(mixed, "val")).tolist() == expected
    assert sorted(numbers(npy2tfrec.batches(mixed, "val", shuffle=True))) == expected
    assert npy2tfrec.rows(mixed, "val")[[105, 0]]["n"].tolist() == [1045, 400]
    assert numbers(npy2tfrec.batches(mixed, "val", where="n > 1047")).tolist() == [1048, 1049]


def test_scaling_and_ids_are_those_of_the_first_dataset(corpus):
    x, y = next(iter(npy2tfrec.batches(mix(corpus), "val", batch_size=200, encode=True)))
    books = npy2tfrec.rows("books", "val").to_pandas()
    np.testing.assert_array_equal(x[100:], npy2tfrec.Preprocessor("web", encode=True)(books))
    assert y.tolist() == [0, 1] * 55


def test_rows_ranks_workers_and_resuming_agree(corpus):
    mixed = mix({"web": 3, from_arrays(table(FIRST_BOOK, 40), label="kind"): 1}, rows=200)
    assert npy2tfrec.rows(mixed)[:]["n"].tolist() == numbers(npy2tfrec.batches(mixed)).tolist()
    assert pickle.loads(pickle.dumps(npy2tfrec.rows(mixed)))[199]["n"] == npy2tfrec.rows(mixed)[-1]["n"]
    options = {"shuffle": True, "seed": 1, "batch_size": 10}
    epoch = numbers(npy2tfrec.batches(mixed, **options)).tolist()
    ranks = [npy2tfrec.batches(mixed, rank=rank, world_size=2, **options) for rank in (0, 1)]
    assert np.concatenate(list(map(numbers, ranks))).tolist() == epoch

    interrupted = npy2tfrec.batches(mixed, **options)
    next(iter(interrupted))
    resumed = npy2tfrec.batches(mixed, **options)
    resumed.load_state_dict(interrupted.state_dict())
    assert numbers(resumed).tolist() == epoch[10:]
    with pytest.raises(UsageError, match="another dataset"):
        npy2tfrec.batches(mix(corpus, rows=200), **options).load_state_dict(interrupted.state_dict())


def test_windows_and_filters_keep_the_shares(corpus):
    options = {"window": 3, "features": "n", "label": "size", "where": "n % 10 != 9", "shuffle": True}
    windows = np.concatenate([x for x, _ in npy2tfrec.batches(mix(corpus, rows=100), **options)])
    assert (np.diff(windows) == 1).all()
    assert (windows[:, 0] % 10 <= 5).all()
    assert (windows[:, 0] >= FIRST_BOOK).sum() == 30


def test_a_mix_trains_in_tensorflow(tf, corpus):
    dataset = npy2tfrec.load(mix(corpus, rows=64), features="n", shuffle=True)
    assert len(dataset) == 2
    assert sum(int((x.numpy() >= FIRST_BOOK).sum()) for x, _ in dataset) == 19


def test_missing_values_in_a_later_dataset_are_noticed(corpus):
    npy2tfrec.convert(table(0, 2) | {"n": [1, None]}, "gappy", label="kind")
    mixed = mix({"web": 1, "gappy": 1}, rows=8)
    with pytest.raises(UsageError, match="missing="):
        npy2tfrec.batches(mixed)
    assert sum(x["n_missing"].sum() for x, _ in npy2tfrec.batches(mixed, missing="mask")) == 2


@pytest.mark.parametrize(
    ("change", "label", "message"),
    [
        ({"extra": [1, 2]}, "kind", 'only one has "extra"'),
        ({"n": np.int8([1, 2])}, "kind", '"n" is int64 in one, and int8 in the other'),
        ({"size": np.zeros((2, 3))}, "kind", r'"size" has the shape \(\) in one'),
        ({}, "n", "the labels are"),
    ],
)
def test_datasets_that_do_not_match_are_refused(corpus, change, label, message):
    other = npy2tfrec.convert(table(0, 2) | change, "other", label=label)
    with pytest.raises(UsageError, match=message):
        mix({"web": 1, folder_of(other): 1})


def test_other_mistakes_are_refused(corpus):
    for datasets in (["web", "books"], {}, {"web": 0}, {"web": "much"}, {mix(corpus): 1}):
        with pytest.raises(UsageError):
            mix(datasets)
    with pytest.raises(UsageError, match="balance cannot be used with a mix"):
        npy2tfrec.batches(mix(corpus), balance=True)
    with pytest.raises(UsageError, match="none of the 40 rows of train in books"):
        npy2tfrec.batches(mix(corpus), where="n < 100")
    with pytest.raises(UsageError, match='no split "test"'):
        npy2tfrec.batches(mix(corpus), "test")


def test_a_share_too_small_to_be_drawn_names_the_rows_that_it_needs(corpus):
    shares = {npy2tfrec.read_manifest("web"): 0.99, npy2tfrec.read_manifest("books"): 0.01}
    with pytest.raises(UsageError, match="(?s)books.*never be drawn.*rows=100 "):
        npy2tfrec.batches(mix(shares, rows=32))
    assert (npy2tfrec.rows(mix(shares, rows=100))[:]["n"] >= FIRST_BOOK).sum() == 1


def test_a_mix_of_tuples_keeps_their_weights():
    for name in ("a", "b", "y", "w"):
        np.save(name, np.full(4, ord(name), "float32"))
    [(x, y, weights)] = npy2tfrec.batches(mix({("a.npy", "y.npy", "w.npy"): 1, ("b.npy", "y.npy", "w.npy"): 1}))
    assert (set(x), set(y), set(weights)) == ({ord("a"), ord("b")}, {ord("y")}, {ord("w")})
