"""The orders of an epoch and the options for training, against plain NumPy."""

import json
from collections import Counter
from itertools import islice

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import convert, folder_of, run

import npy2tfrec
from npy2tfrec import SourceError, UsageError, batches

ROWS = 600
rng = np.random.default_rng(0)
SIZE, WEIGHT = rng.normal(50, 9, ROWS), rng.random(ROWS).astype("float32")
CITY, CLASS = rng.integers(0, 40, ROWS) * 7, np.array(["a"] * 500 + ["b"] * 90 + ["c"] * 10)
TOKENS = [rng.integers(1, 99, length).tolist() for length in rng.integers(0, 12, ROWS)]


@pytest.fixture(scope="module")
def folded(tmp_path_factory):
    columns = {"n": np.arange(ROWS), "size": SIZE, "city": CITY, "tokens": pa.array(TOKENS), "w": WEIGHT, "y": CLASS}
    options = {"id": "n", "label": "y", "folds": 3, "stratify": "y", "categorical": ["city", "tokens"]}
    return npy2tfrec.convert(columns, tmp_path_factory.mktemp("folded"), shard_mb=0.02, **options)


def numbers(manifest, split):
    return npy2tfrec.rows(manifest, split)[:]["n"].tolist()


def comparable(value):
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tolist()
    return {k: comparable(v) for k, v in value.items()} if isinstance(value, dict) else list(map(comparable, value))


def same(found, expected):
    assert comparable(found) == comparable(expected)


orders = st.fixed_dictionaries(
    {
        "shuffle": st.sampled_from([False, True, "rows"]),
        "seed": st.integers(0, 9),
        "batch_size": st.sampled_from([1, 7, 32, 100]),
        "drop_remainder": st.booleans(),
        "world_size": st.integers(1, 3),
        "memory_mb": st.sampled_from([0.05, 0.5, 256]),
        "balance": st.sampled_from([False, False, True, {"a": 1, "b": 3, "c": 0}]),
        "bucket_by": st.sampled_from([None, None, "tokens"]),
        "epoch": st.integers(0, 3),
    }
)
forms = st.fixed_dictionaries(
    {
        "fold": st.integers(0, 2),
        "encode": st.sampled_from([False, "labels", "ids"]),
        "sample_weight": st.sampled_from([None, "w"]),
        "pad": st.sampled_from([True, 5, 20]),
        "pad_value": st.sampled_from([0, -1, {"tokens": 3}]),
        "mask": st.booleans(),
    }
)


def check_values(batch, form, trained):
    x, y, *weights = batch
    n, as_ids, pad = x["n"], form["encode"] == "ids", form["pad"]
    cities, words = sorted(set(CITY)), sorted({token for row in TOKENS for token in row})
    size = (SIZE[n] - SIZE[trained].mean()) / SIZE[trained].std() if as_ids else SIZE[n]
    np.testing.assert_allclose(x["size"], size, atol=1e-5)
    assert x["city"].tolist() == [cities.index(city) + 1 if as_ids else city for city in CITY[n]]
    assert y.tolist() == ["abc".index(name) if form["encode"] else name.encode() for name in CLASS[n]]
    same(weights, [WEIGHT[n]] if form["sample_weight"] else [])
    length = max(len(TOKENS[row]) for row in n) if pad is True else pad
    fill = 3 if isinstance(form["pad_value"], dict) else form["pad_value"]
    tokens = [[words.index(token) + 1 if as_ids else token for token in TOKENS[row][:length]] for row in n]
    assert x["tokens"].tolist() == [row + [fill] * (length - len(row)) for row in tokens]
    assert ("tokens_mask" in x) == form["mask"]
    if form["mask"]:
        assert x["tokens_mask"].tolist() == [[at < len(row) for at in range(length)] for row in tokens]


@pytest.mark.slow
@settings(max_examples=70)
@given(orders, forms, st.sampled_from(["train", "val", "train[10%:90%]"]), st.floats(0, 1))
def test_options_combine(folded, order, form, split, share_done):
    trained = [n for k in range(3) if k != form["fold"] for n in numbers(folded, f"fold{k}")]
    own = {"train": trained, "val": numbers(folded, f"fold{form['fold']}"), "train[10%:90%]": trained[40:360]}[split]
    size, workers = order["batch_size"], order["world_size"]
    assume(not order["drop_remainder"] or len(own) // workers >= size)
    options = (
        order | form | {"features": ["n", "size", "city", "tokens"], "as_dict": True, "truncate": form["pad"] == 5}
    )
    options["allow"] = "uneven-ranks" if size == 1 else ()
    shares, counts = [], set()
    for rank in range(workers):
        data = batches(folded, split, rank=rank, **options)
        count, whole, following = len(data), list(data), list(data)
        assert len(whole) == count and all(len(batch[1]) == size for batch in whole[: count - min(2, workers)])
        counts.add(count)
        for batch in whole[:: max(1, count // 4)] + whole[-1:]:
            check_values(batch, form, trained)
        shares.append([n for batch in whole for n in batch[0]["n"].tolist()])
    done = int(share_done * count)
    same(batches(folded, split, rank=rank, start_batch=done, **options), whole[done:])
    data, resumed = (batches(folded, split, rank=rank, **options | {"epoch": e}) for e in (order["epoch"], 9))
    same(islice(data, done), whole[:done])
    resumed.load_state_dict(json.loads(json.dumps(data.state_dict())))
    assert len(resumed) == count - done
    same([*resumed, *resumed], whole[done:] + following)
    seen = Counter(n for share in shares for n in share)
    assert seen.keys() <= set(own) and (len(counts) == 1 or size == 1)
    if order["drop_remainder"]:
        assert {len(share) for share in shares} == {len(own) // workers // size * size}
    elif not order["balance"]:
        assert sorted(seen.elements()) == sorted(own)
        assert order["shuffle"] or order["bucket_by"] or list(seen) == own
    else:
        wanted = order["balance"] if isinstance(order["balance"], dict) else dict.fromkeys(set(CLASS[own]), 1)
        assert sum(seen.values()) == len(own)
        for name, share in wanted.items():
            uses = [seen[n] for n in own if CLASS[n] == name] or [0]
            assert abs(sum(uses) - len(own) * share / sum(wanted.values())) < 1 and max(uses) - min(uses) <= 1


@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": "rows", "encode": "ids", "pad": 6, "truncate": True, "mask": True, "sample_weight": "w"},
        {"shuffle": True, "balance": True, "bucket_by": "tokens", "pad": True, "pad_value": -1},
        {"bucket_by": "tokens", "drop_remainder": True},
    ],
)
def test_load_gives_what_batches_does(tf, folded, options):
    options = options | {"fold": 1, "seed": 3, "batch_size": 24}
    dataset, expected = npy2tfrec.load(folded, **options), batches(folded, **options)
    for data in (dataset, expected):
        data.set_epoch(4)

    def plain(value):
        ragged = value.to_list() if isinstance(value, tf.RaggedTensor) else np.asarray(value)
        return [np.asarray(row).tolist() if not isinstance(row, bytes) else row for row in ragged]

    for _ in range(2):
        found, wanted = ([tf.nest.map_structure(plain, batch) for batch in data] for data in (dataset, expected))
        assert found == wanted and len(found) == len(dataset)
    if options.get("pad") == 6:
        assert dataset.element_spec[0]["tokens_mask"] == tf.TensorSpec((None, 6), tf.bool)


@pytest.mark.slow
def test_a_rare_class_at_the_end_spreads_over_the_epoch_and_the_ranks():
    manifest = convert({"y": (np.arange(4_000_000) >= 3_998_000).astype("uint8")}, stats=False)
    options = {"shuffle": "rows", "seed": 0, "batch_size": 50_000, "world_size": 8}
    counts = np.array([[batch.sum() for batch in batches(manifest, rank=rank, **options)] for rank in range(8)])
    assert counts.shape == (8, 10) and counts.sum() == 2000
    # Four standard deviations of a binomial count.
    assert np.abs(counts.sum(axis=0) - 200.0).max() < 54 and np.abs(counts.sum(axis=1) - 250.0).max() < 60


@pytest.mark.parametrize("balance", [False, True])
def test_a_row_shuffle_resumes_under_other_workers_and_batches(folded, balance):
    def open_all(workers, size, **more):
        options = {"features": "n", "label": False, "shuffle": "rows", "seed": 5, "balance": balance, **more}
        return [batches(folded, "all", rank=r, world_size=workers, batch_size=size, **options) for r in range(workers)]

    def in_turns(shares):
        merged = np.empty(sum(map(len, shares)), int)
        for rank, share in enumerate(shares):
            merged[rank :: len(shares)] = share
        return merged.tolist()

    order = np.concatenate(list(open_all(1, 600, memory_mb=0.1)[0])).tolist()
    before, after = open_all(2, 16), open_all(3, 11)
    first = in_turns([np.concatenate(list(islice(data, 5))) for data in before])
    assert before[0].state_dict() == before[1].state_dict()
    for data in after:
        data.load_state_dict(before[0].state_dict())
    assert first + in_turns([np.concatenate(list(data)) for data in after]) == order


def test_states_and_epochs(folded):
    def open_one(**options):
        return batches(folded, "all", **{"features": "n", "label": False, "shuffle": True} | options)

    data, resumed = open_one(), open_one()
    list(data)
    assert (data.state_dict()["epoch"], data.state_dict()["batches"]) == (1, 0)
    running = iter(data)
    next(running)
    resumed.load_state_dict(state := data.state_dict())
    resumed.set_epoch(1)
    same(resumed, running)
    data.set_epoch(1)
    assert len(resumed) == 19
    same(resumed, data)
    for options, message in (
        ({"batch_size": 8}, 'batch_size=32.*\n.*shuffle="rows"'),
        ({"memory_mb": 1}, "memory_mb=256"),
        ({"seed": 1}, "seed="),
        ({"shuffle": "rows"}, "shuffle=True"),
        ({"balance": True}, "another balance"),
    ):
        with pytest.raises(UsageError, match=message):
            open_one(**options).load_state_dict(state)
    with pytest.raises(UsageError, match="another dataset or split"):
        batches(folded, "fold0", shuffle=True).load_state_dict(state)
    with pytest.raises(UsageError, match="not what state_dict"):
        data.load_state_dict(state | {"epoch": "1"})


@pytest.mark.parametrize("shuffle", [True, "rows"])
def test_a_state_never_repeats_or_skips_a_batch(folded, shuffle):
    def open_one(state=None, **options):
        data = batches(folded, "all", features="n", label=False, shuffle=shuffle, seed=0, **options)
        if state:
            data.load_state_dict(state)
        return data

    data = open_one()
    data.set_epoch(2)
    whole = list(data)
    same(open_one(data.state_dict()), open_one(epoch=3))
    same(resumed := open_one(data.state_dict(taken=5)), whole[5:])
    same(open_one(resumed.state_dict(taken=4)), whole[9:])
    with pytest.raises(UsageError, match="this pass has 14 batches"):
        resumed.state_dict(taken=15)
    data.set_epoch(2)
    same(open_one(data.state_dict()), whole)
    rest = open_one(epoch=2, start_batch=5)
    rest.set_epoch(2)
    same(rest, whole[5:])
    same(open_one(rest.state_dict()), open_one(epoch=3))
    with pytest.raises(UsageError, match="only the rest of epoch=2"):
        rest.set_epoch(3)


@pytest.mark.parametrize("shuffle", [False, True])
def test_balance_is_even_and_uses_every_row_before_any_again(folded, shuffle):
    data = batches(folded, "all", features="n", batch_size=30, balance=True, shuffle=shuffle, seed=0)
    epochs = [[x for x, _ in data] for _ in range(5)]
    assert all(abs((CLASS[batch] == "c").sum() - 10) <= 1 for epoch in epochs for batch in epoch)
    drawn = np.concatenate(epochs).ravel()
    for name, count in (("a", 500), ("b", 90), ("c", 10)):
        own = drawn[CLASS[drawn] == name]
        assert all(len(set(own[at : at + count])) == len(own[at : at + count]) for at in range(0, len(own), count))


def test_buckets_leave_little_padding():
    lengths = np.random.default_rng(0).lognormal(4, 0.8, 5000).astype(int) + 1
    manifest = convert({"tokens": pa.array([np.ones(length, "int32") for length in lengths])})
    found = list(batches(manifest, bucket_by="tokens", pad=True, shuffle=True, seed=0))
    assert sum(batch.sum() for batch in found) == lengths.sum() > 0.9 * sum(batch.size for batch in found)
    assert abs(np.corrcoef(np.arange(len(found)), [batch.shape[1] for batch in found])[0, 1]) < 0.3


def test_padding_of_text_labels_and_inner_axes():
    columns = {"x": pa.array([[[1], [2, 3], [4]], [[5]]]), "tags": pa.array([["b", "a", "b"], ["a"]])}
    manifest = convert(columns | {"w": pa.array([[1, 1, 2], [3]])}, label="tags")
    options = {"pad": 2, "truncate": True, "mask": True, "pad_value": -100, "sample_weight": "w"}
    [(x, y, w)] = batches(manifest, encode="labels", **options)
    assert x["x"].tolist() == [[[1, -100], [2, 3]], [[5, -100], [-100, -100]]]
    assert np.array_equal(x["x_mask"], x["x"] > 0) and y.tolist() == [[1, 0], [0, -100]]
    assert w.tolist() == [[1, 1], [3, 0]] and w.dtype == "float32"
    [(_, y, _)] = batches(manifest, **options | {"pad_value": {"tags": "<pad>"}})
    assert y[1].tolist() == [b"a", b"<pad>"]
    with pytest.raises(UsageError, match=r"length 3, which does not fit pad=2\.\n.*truncate=True"):
        list(batches(manifest, pad=2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fold": None, "split": "val"}, r'no split "val"\.\n.*fold=0'),
        ({"fold": 3}, "are 0 to 2"),
        ({"shuffle": "blocks"}, '"rows"'),
        ({"truncate": True, "pad": True}, "needs a length"),
        ({"mask": True}, "Pass pad="),
        ({"pad": 4, "features": "size"}, "none is loaded"),
        ({"pad": True, "pad_value": 0.5}, 'cannot pad "tokens"'),
        ({"pad": True, "pad_value": {"size": 1}}, "not ragged"),
        ({"bucket_by": "size"}, "one length in every row"),
        ({"bucket_by": "tokens", "window": 2}, "bucket_by cannot be used with window"),
        ({"balance": True, "label": "size"}, "has fractions"),
        ({"balance": True, "label": ["y", "city"]}, "one label"),
        ({"balance": "y"}, "label= says"),
        ({"balance": {"a": None}}, "a share of 0 or more"),
        ({"balance": {"a": 1, "b": 1}}, 'no share to "c"'),
        ({"balance": {"a": 1, "b": 1, "c": 1, 0: 1}}, 'no class "0"'),
        ({"sample_weight": "y", "label": "size"}, "finite numbers"),
        ({"sample_weight": "w", "label": False}, "needs a label"),
        ({"normalize_label": True}, "label of numbers"),
        ({"encode": "ids", "missing": "mask"}, "cannot be used with"),
        ({"window": 2, "features": "size", "horizon": []}, "one or more"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(folded, options, message):
    with pytest.raises(UsageError, match=message):
        batches(folded, **{"fold": 0} | options)


def test_folds_are_even_and_fill_and_scale_from_the_others():
    x, y = np.where(np.arange(103) % 9, np.arange(103.0) ** 2, np.nan), np.arange(103.0)
    manifest = convert(
        {"n": np.arange(103), "g": np.arange(103) // 4, "x": x, "y": y}, id=["n", "g"], label="y", folds=5
    )
    assert sorted(split.rows for split in manifest.splits.values()) == [20, 20, 21, 21, 21]
    assert list(manifest.splits) == [f"fold{k}" for k in range(5)] and manifest.format_version == 1
    other = convert({"x": np.array([np.nan, 1.0])}, like=manifest)
    for k in range(5):
        held = numbers(manifest, f"fold{k}")
        rest = np.setdiff1d(np.arange(103), held)
        [(found, scaled)] = batches(manifest, "val", fold=k, missing="mean", normalize_label=True)
        np.testing.assert_allclose(found, np.nan_to_num(x[held], nan=np.nanmean(x[rest])))
        np.testing.assert_allclose(scaled, (y[held] - y[rest].mean()) / y[rest].std(), atol=1e-5)
        np.testing.assert_allclose(manifest.unscale(scaled, fold=k), y[held], atol=1e-4)
        np.testing.assert_allclose(next(iter(batches(other, fold=k, missing="mean"))), [np.nanmean(x[rest]), 1])
    grouped = convert(manifest, folds=3, group="g")
    assert sum(len(set(npy2tfrec.rows(grouped, fold)[:]["g"])) for fold in grouped.splits) == 26
    line = run("inspect", manifest.path).stdout.rpartition("Load it with: ")[2]
    assert "fold=0" in line and len(eval(line.replace(".load(", ".batches("))) == 3
    with pytest.raises(UsageError, match="folds= would change"):
        npy2tfrec.convert(grouped, folder_of(manifest), append=True, folds=4)
    with pytest.raises(UsageError, match="folds= cannot be used with split="):
        convert({"x": x}, folds=2, split="train")


def test_categories_get_ids_from_one():
    cities = [f"c{n % 1433}" for n in range(3000)]
    table = pa.table({"city": cities, "zip": [n % 3 * 10 for n in range(3000)], "y": [30, 10] * 1500})
    with pytest.raises(UsageError, match='categorical="city"'):
        batches(convert(table, label="y"), encode="ids")
    manifest = convert(table, label="y", categorical="city,zip,y")
    later = convert(pa.table({"city": ["c7", "new", None], "zip": [20, 5, None], "y": [10, 30, 10]}), like=manifest)
    [(x, y)] = batches(later, encode="ids")
    assert x["city"].dtype == "int32" and x["zip"].tolist() == [3, 0, 0] and y.tolist() == [0, 1, 0]
    assert x["city"].tolist() == [manifest.vocabulary("city").index("c7") + 1, 0, 0]
    assert manifest.vocabulary("city") == sorted(set(cities)) and manifest.vocabulary("y") == [10, 30]
    assert manifest.class_weights() == {0: 1.0, 1: 1.0}
    [(x, _)] = batches(later, encode=True, features="zip")
    assert x.argmax(axis=1).tolist() == [2, 3, 3] and manifest.encoded_names("zip")[2] == "zip=20"
    assert next(iter(batches(manifest, normalize=True, features="zip", label=False)))[:3].tolist() == [0, 10, 20]
    for values in (np.array([0.5, 1]), np.arange(1_000_001)):
        with pytest.raises(SourceError, match="cannot be a category"):
            convert({"x": values}, categorical="x")
