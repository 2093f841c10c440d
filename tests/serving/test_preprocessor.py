"""A `Preprocessor` gives the loader's x for rows that come after training."""

import datetime as dt
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pictures import class_folders, encoded, noise
from support import convert, first_batch, write

import npy2tfrec
from npy2tfrec import Npy2TfrecError, Preprocessor, SourceError, UsageError

N = np.arange(60)
TABLE = pd.DataFrame(
    {
        "Age": pd.array([None if n % 9 == 4 else 20 + n % 31 for n in N], "Int64"),
        "Fare": np.where(N % 8 == 1, np.nan, N * 1.37).astype(np.float32),
        "Sex": [None if n % 11 == 2 else ["female", "male"][n % 2] for n in N],
        "Deck": N % 4 * 10,
        "Alone": N % 3 == 0,
        "Booked": [dt.date(2024, 3, 1) + dt.timedelta(int(n)) for n in N],
        "Visits": [list(range(1, 2 + n % 5)) for n in N],
        "Wing": [np.eye(3, dtype=np.float32)[n % 3].tolist() for n in N],
        "Ticket": N,
        "Weight": 1 + N % 2,
        "Price": N * 2.5,
        "Fate": np.array(["lost", "saved", "unknown"])[N % 3],
    }
)
FIXED = ["Age", "Fare", "Sex", "Deck", "Alone", "Booked", "Wing"]
ROW = {"Age": 22, "Fare": 7.25, "Sex": "male", "Deck": 10, "Alone": True, "Booked": "2024-03-09", "Wing": [0, 1, 0]}
#: For each case, the options of `convert` and of the loader. Together they use every option that shapes a batch.
CASES = {
    "matrix": ({}, {"encode": True, "features": FIXED}),
    "ids": ({}, {"encode": "ids", "pad": True}),
    "labels": ({}, {"encode": "labels", "missing": "nan", "sample_weight": "Weight"}),
    "mean": ({}, {"missing": "mean", "features": ["Fare", "Age"]}),
    "mask": ({}, {"missing": "mask", "one_hot": False}),
    "fills": ({}, {"missing": {"Age": -1, "Fare": np.float32(np.inf), "Sex": b"none"}}),
    "scaled": ({}, {"normalize": True, "missing": {"Age": 30, "Fare": 0}, "label": "Price", "normalize_label": True}),
    "one input": ({}, {"features": "Fare", "as_dict": True, "missing": "mean", "label": False}),
    "padded": ({}, {"features": "Visits", "pad": 3, "truncate": True, "pad_value": {"Visits": -1}, "mask": True}),
    "pack": ({"pack": {"x": ["Age", "Fare", "Price"]}}, {"features": ["x", "Sex"], "encode": True}),
    "fold": ({"folds": 3, "ordered": True}, {"fold": 1, "features": FIXED, "encode": True}),
    "window": ({"time": "Booked"}, {"window": 4, "sampling_rate": 2, "features": FIXED, "encode": True}),
    "future": ({}, {"window": 3, "horizon": [1, 2], "future": ["Deck", "Fare"], "features": FIXED, "encode": "ids"}),
}
SCORE = """
import json, pickle, sys
import npy2tfrec
results = {}
for name in json.loads(sys.argv[1]):
    preprocessor = npy2tfrec.Preprocessor.load(f"{name}.json")
    frame = pickle.load(open(f"{name}.pickle", "rb"))
    results[name] = [preprocessor(frame), preprocessor(json.load(open(f"{name}.rows")))]
assert "tensorflow" not in sys.modules
pickle.dump(results, open("results.pickle", "wb"))
"""


def passengers(**options):
    return convert(TABLE, label="Fate", id="Ticket", categorical="Deck", one_hot="Wing", **options)


def plain(batch):
    """A batch in a form that `==` compares bit for bit."""
    if isinstance(batch, dict):
        return [(key, plain(value)) for key, value in batch.items()]
    if isinstance(batch, tuple) or (isinstance(batch, np.ndarray) and batch.dtype == object):
        return type(batch), [plain(item) for item in batch]
    return batch if isinstance(batch, bytes) else (batch.dtype, batch.shape, batch.tobytes())


@pytest.mark.filterwarnings("ignore:Missing values in")
def test_a_saved_preprocessor_gives_the_loaders_x_in_a_fresh_process():
    expected = {}
    for name, (conversion, loading) in CASES.items():
        dataset = passengers(**conversion)
        is_window = "window" in loading
        batches = npy2tfrec.batches(dataset, batch_size=1 if is_window else 12, **loading)
        batch = next(iter(batches))
        expected[name] = batch if loading.get("label") is False else batch[0]
        batches.preprocessor.save(f"{name}.json")
        frame = TABLE.head({"window": 7, "future": 5}.get(name, 12))
        frame.to_pickle(f"{name}.pickle")
        Path(f"{name}.rows").write_text(json.dumps(frame.astype(object).to_dict("records"), default=as_json))
        Path(dataset.path).unlink()
    subprocess.run([sys.executable, "-c", SCORE, json.dumps(list(CASES))], check=True)
    for name, (from_frame, from_json) in pickle.loads(Path("results.pickle").read_bytes()).items():
        assert plain(from_frame) == plain(expected[name]), name
        assert plain(from_json) == plain(expected[name]), name


def as_json(value):
    return value.item() if isinstance(value, np.generic) else None if value is pd.NA else str(value)


def test_the_cases_use_every_option_that_shapes_a_batch():
    from npy2tfrec._options.load import DECLARED

    used = {name for _, loading in CASES.values() for name in loading}
    used |= {"image_size", "channels", "decode", "sample_rate"}  # The tests of images and sounds below use these.
    assert {name for name, declaration in DECLARED.items() if declaration.preprocesses} <= used


@pytest.mark.parametrize(
    ("conversion", "loading"),
    [({}, {}), ({}, {"decode": False}), ({"resize": 4}, {"image_size": (3, 5), "channels": 1})],
)
def test_an_image_is_a_path_or_bytes(conversion, loading):
    class_folders(each=1)
    batches = npy2tfrec.batches(convert("photos", **conversion), **loading)
    batches.preprocessor.save("p.json")
    rows = [{"image": "photos/cat/0.png"}, {"image": Path("photos/dog/0.png").read_bytes()}]
    x, _ = next(iter(batches))
    assert plain(Preprocessor.load("p.json")(rows)) == plain(x)
    assert plain(batches.preprocessor({"image": Path("photos/cat/0.png")})) == plain(x[:1])


def test_a_sound_is_resampled_as_in_training():
    soundfile = pytest.importorskip("soundfile")
    pytest.importorskip("soxr")
    paths = []
    for rate in (8000, 22050):
        Path(f"sounds/{rate}").mkdir(parents=True)
        paths.append(f"sounds/{rate}/tone.wav")
        soundfile.write(paths[-1], np.sin(np.arange(rate // 10) * 2000 / rate) / 2, rate)
    batches = npy2tfrec.batches(convert("sounds"), sample_rate=16000, pad=True)
    batches.preprocessor.save("p.json")
    x, _ = next(iter(batches))
    assert x.shape == (2, 1600, 1)
    assert plain(Preprocessor.load("p.json")([{"audio": path} for path in paths])) == plain(x)


def test_an_image_that_does_not_fit_is_refused():
    class_folders(each=1)
    preprocessor = Preprocessor(convert("photos"))
    for image, message in [
        (encoded(noise(9, 9), "PNG"), r"would have the shape \(9, 9, 3\)"),
        (b"words", 'Row 0: the "image" is damaged'),
        (None, 'Row 0: the "image" is'),
        ("absent.png", "Cannot read absent.png"),
    ]:
        with pytest.raises(Npy2TfrecError, match=message):
            preprocessor({"image": image})


@pytest.fixture
def preprocessor():
    return Preprocessor(passengers(), encode=True, features=FIXED)


def test_a_row_may_come_in_many_forms(preprocessor):
    expected = plain(preprocessor(ROW))
    as_text = {name: str(value) for name, value in ROW.items()}
    for rows in [
        [ROW | {"Fate": 3, "other": object()}],
        as_text,
        ROW | {"Age": 22.0, "Booked": dt.date(2024, 3, 9), "Alone": 1, "Wing": np.float64([0, 1, 0])},
        ROW | {"Age": np.int8(22), "Booked": pd.Timestamp("2024-03-09")},
        ROW | {"Booked": np.datetime64("2024-03-09")},
        ROW | {"Booked": "2024-03-09T00:00:00.000"},
        pd.Series(ROW),
        pd.DataFrame([as_text]).set_index("Sex"),
        pd.DataFrame([ROW]).astype({"Sex": "category"}),
        pa.Table.from_pylist([ROW]),
        pa.Table.from_pylist([ROW]).to_batches()[0],
    ]:
        assert plain(preprocessor(rows)) == expected
    assert plain(preprocessor([ROW, as_text])[1:]) == expected
    assert plain(pickle.loads(pickle.dumps(preprocessor))(ROW)) == expected


def test_values_that_training_never_had(preprocessor):
    names = passengers().encoded_names(FIXED)

    def encode(**values):
        return dict(zip(names, preprocessor(ROW | values)[0].tolist(), strict=True))

    assert encode(Age=22)["Age"] < encode(Age=22.5)["Age"] < encode(Age=23)["Age"]
    assert encode(Sex="other")["Sex=<unknown>"] == encode(Deck=None)["Deck=<unknown>"] == 1
    for missing in (None, float("nan"), pd.NA, "", "NA"):
        assert encode(Age=missing)["Age"] == encode(Alone=missing)["Alone"] == encode(Booked=missing)["Booked"] == 0


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({name.lower() if name == "Age" else name: ROW[name] for name in ROW}, 'no "Age".\n  Did you mean "age"'),
        ([ROW, {name: ROW[name] for name in FIXED[1:]} | {"Agee": 3}], 'Row 1 has no "Age".\n  Did you mean "Agee"'),
        (pd.DataFrame([ROW]).drop(columns="Sex"), 'no "Sex"'),
        (ROW | {"Age": "old"}, '"Age": "old" is not a number'),
        (ROW | {"Age": "22,5"}, "is not a number"),
        (ROW | {"Age": [22, 23]}, 'column "Age": its shape is'),
        (ROW | {"Fare": float("inf")}, "infinite"),
        (ROW | {"Sex": 1}, 'column "Sex": it is int64'),
        (ROW | {"Booked": "03/09/2024"}, "ISO 8601"),
        (ROW | {"Booked": 1709942400000}, 'column "Booked"'),
        (ROW | {"Wing": [1, 1, 0]}, "not one 1 among zeros"),
        ([], "no rows"),
        ("Age=22", "Cannot take a str"),
    ],
)
def test_a_bad_row_gets_a_clear_error(preprocessor, rows, message):
    with pytest.raises(Npy2TfrecError, match=message):
        preprocessor(rows)


def test_a_missing_value_where_training_had_none():
    dataset = convert({"n": [1, 2, 6], "f": [1.0, 2.0, 6.0]})
    for name in ("n", "f"):
        row = {"n": 1, "f": 1.0, name: None}
        assert Preprocessor(dataset, missing="mean")(row)[name].tolist() == [3]
        assert Preprocessor(dataset, missing={name: 6})(row)[name].tolist() == [6]
        scaled = Preprocessor(dataset, missing={name: 6}, normalize=True)
        assert scaled(row)[name] == scaled(row | {name: 6})[name]
        with pytest.raises(UsageError, match=f'"{name}" of these rows would load with NaN'):
            Preprocessor(dataset, normalize=True)(row)
        with pytest.raises(UsageError, match=f'mask "{name}_missing", which the model was trained without'):
            Preprocessor(dataset, missing="mask")(row)


def test_text_is_read_as_the_training_csv_was():
    write({"t.csv": "day; price; town; stock\n25/03/2024; 1.234,5; Oslo; 3\n03/04/2024; 1.500; Ås; -99\n"})
    batches = npy2tfrec.batches(convert("t.csv", null="-99"), encode="ids")
    batches.preprocessor.save("p.json")
    preprocessor = Preprocessor.load("p.json")
    second = plain({name: values[1:] for name, values in next(iter(batches)).items()})
    assert plain(preprocessor({"day": "03/04/2024", "price": " 1.500", "town": " Ås", "stock": "-99"})) == second
    assert plain(preprocessor({"day": "2024-04-03", "price": 1500, "town": "Ås", "stock": -99})) == second
    with pytest.raises(SourceError, match="day, month and year, as in training"):
        preprocessor({"day": "03/25/2024", "price": 1, "town": "Ås", "stock": 1})


def test_nested_json_and_whole_packs():
    rows = [{"user": {"age": n, "pets": [{"kg": 1.5}] * n}, "a": n, "b": 2 * n} for n in (1, 2)]
    write({"t.jsonl": "".join(json.dumps(row) + "\n" for row in rows)})
    dataset = convert("t.jsonl", pack={"x": ["a", "b"]})
    preprocessor = Preprocessor(dataset)
    assert plain(preprocessor(rows)) == plain(first_batch(dataset))
    assert plain(preprocessor(pa.Table.from_pylist(rows))) == plain(first_batch(dataset))
    assert preprocessor({"user.age": 1, "user.pets.kg": [], "x": [3, 4]})["x"].tolist() == [[3, 4]]


def test_arrays_are_given_as_in_training():
    x = np.random.default_rng(0).normal(5, 2, (40, 6, 3)).astype(np.float32)
    train = npy2tfrec.batches((x, N[:40]), normalize=True, allow="own-statistics")
    expected, _ = next(iter(train))
    for rows in (x[:32], {"x": x[:32]}, [{"x": row.tolist()} for row in x[:32]]):
        assert plain(train.preprocessor(rows)) == plain(expected)
    assert plain(train.preprocessor(x[0])) == plain(expected[:1])
    [(val_x, _)] = npy2tfrec.batches((x[:5], N[:5]), preprocessor=train.preprocessor)
    [test_x] = npy2tfrec.batches(x[:5].astype(np.float64), preprocessor=train.preprocessor)
    assert plain(val_x) == plain(test_x) == plain(expected[:5])


def test_the_history_gives_the_latest_window_of_each_series():
    days = pd.date_range("2024-01-01", periods=10).repeat(2)
    frame = pd.DataFrame({"store": ["b", "a"] * 10, "day": days, "sales": np.arange(20.0), "promo": N[:20] % 3})
    dataset = convert(frame, series="store", time="day", id=["store", "day"], label="sales")
    preprocessor = Preprocessor(dataset, window=3, features="sales")
    assert preprocessor(frame).tolist() == [[14, 16, 18], [15, 17, 19]]
    assert preprocessor(frame[::-1]).tolist() == [[15, 17, 19], [14, 16, 18]]
    assert preprocessor([{"sales": value} for value in (None, 1, 2, 3)]).tolist() == [[1, 2, 3]]
    with pytest.raises(UsageError, match="takes 3 rows, and the history has 2"):
        preprocessor([{"sales": 1}, {"sales": 2}])
    with pytest.raises(UsageError, match="oldest row first"):
        Preprocessor(convert(frame[::2], id=["store", "day"]), window=3)(frame[::-2])

    with_future = Preprocessor(dataset, window=2, horizon=[1, 2], features="sales", future="promo")
    x = with_future([{"sales": 5, "promo": 0}, {"sales": 6, "promo": 0}, {"promo": 1}, {"promo": 2}])
    assert (x["sales"].tolist(), x["promo_future"].tolist()) == ([[5, 6]], [[1, 2]])


def test_another_split_takes_all_its_options_from_the_preprocessor(tf):
    dataset = passengers(folds=3)
    options = {"encode": True, "features": FIXED, "fold": 2, "sample_weight": "Weight"}
    train = npy2tfrec.load(dataset, shuffle=True, **options)
    expected = first_batch(dataset, "val", **options)
    val = npy2tfrec.load(dataset, "val", preprocessor=train.preprocessor, encode=True)
    assert plain(next(val.as_numpy_iterator())) == plain(expected)
    assert plain(first_batch(dataset, "val", preprocessor=train.preprocessor, label=False)) == plain(expected[0])
    assert val.preprocessor is train.preprocessor
    with pytest.raises(UsageError, match="normalize=True cannot be used with this preprocessor"):
        npy2tfrec.batches(dataset, preprocessor=train.preprocessor, normalize=True)
    with pytest.raises(UsageError, match="takes a Preprocessor"):
        npy2tfrec.batches(dataset, preprocessor="p.json")


def test_an_earlier_model_keeps_its_inputs_after_an_append():
    npy2tfrec.convert(pd.DataFrame({"town": ["a", "b"] * 5, "n": range(10), "y": [0, 1] * 5}), "data", label="y")
    earlier = npy2tfrec.batches("data", encode=True)
    before, _ = next(iter(earlier))
    later = npy2tfrec.convert(pd.DataFrame({"town": ["c"], "n": [None], "y": [1]}), "data", append=True)
    assert first_batch(later, encode=True)[0].shape == (11, 5)
    x, _ = first_batch(later, preprocessor=earlier.preprocessor)
    assert x.tolist() == [*before.tolist(), [0, 0, 1, 0]]


def test_a_dataset_of_other_types_is_refused():
    preprocessor = Preprocessor(convert({"a": [1, 2], "y": [0, 1]}, label="y"))
    assert first_batch(convert({"a": [7]}), preprocessor=preprocessor).tolist() == [7]
    with pytest.raises(UsageError, match='"a" is int64 in training, and string in these rows'):
        npy2tfrec.batches(convert({"a": np.array(["x"])}), preprocessor=preprocessor)
    with pytest.raises(UsageError, match='has no feature "a"'):
        npy2tfrec.batches(convert({"A": [1]}), preprocessor=preprocessor)


@pytest.mark.parametrize(
    ("label", "conversion", "loading", "predictions", "expected"),
    [
        (np.array(["no", "yes", "é"]), {}, {"encode": "labels"}, [[0.1, 0.2, 0.7], [2, -1, 0]], ["é", "no"]),
        (np.array(["no", "yes", "é"]), {}, {"encode": "labels"}, [1, 2], ["yes", "é"]),
        (np.array(["no", "yes", "no"]), {}, {"encode": "labels"}, [[0.9], [0.2]], ["yes", "no"]),
        ([10, 30, 20], {"categorical": "y"}, {"encode": "labels"}, [[0, 0, 1]], [30]),
        (np.eye(3), {"one_hot": "y"}, {}, [[0, 1, 0]], [1]),
        ([0, 1, 2], {}, {}, [[0.1, 0.8, 0.1]], [1]),
        ([True, False, True], {}, {}, [[0.7], [0.1]], [True, False]),
        ([1.5, 2.5, 9.5], {}, {}, [[2.25]], [2.25]),
        ([10.0, 30.0, 20.0], {}, {"normalize_label": True}, [[0.0], [1.5**0.5]], pytest.approx([20, 30])),
        ([10.0, 30.0, 20.0], {}, {"normalize_label": True, "window": 1, "horizon": [1, 2]}, [[0, 0]], [[20, 20]]),
    ],
)
def test_predictions_come_in_the_labels_own_terms(label, conversion, loading, predictions, expected):
    Preprocessor(convert({"x": [1, 2, 3], "y": label}, label="y", **conversion), **loading).save("p.json")
    assert Preprocessor.load("p.json").decode_predictions(np.array(predictions)).tolist() == expected


def test_predictions_of_several_labels_and_of_wrong_shapes():
    dataset = convert({"x": [1, 2], "kind": np.array(["a", "b"]), "kg": [1.0, 3.0]}, label=["kind", "kg"])
    preprocessor = Preprocessor(dataset, encode="labels", normalize_label=True)
    kind, kg = preprocessor.decode_predictions([[[0, 1]], [[1]]])
    assert (kind.tolist(), kg.tolist()) == (["b"], [3])
    assert preprocessor.decode_predictions({"kg": [0], "kind": [0.1]})["kind"].tolist() == ["a"]
    for predictions, message in [
        (np.zeros((1, 2)), 'needed for "kind", "kg"'),
        ([np.zeros((1, 3)), [0]], "3 scores for each row"),
        ([[[2.5]], [0]], "apply a sigmoid"),
        ([np.zeros((1, 2, 2)), [0]], "do not fit the label"),
    ]:
        with pytest.raises(UsageError, match=message):
            preprocessor.decode_predictions(predictions)
