"""Rows as pandas, JSON and several senders give them, and histories that no window of training was like."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from support import convert, first_batch, write

import npy2tfrec
from npy2tfrec import Preprocessor, SourceError, UsageError


def test_pandas_reading_of_the_training_file_gives_the_loaders_inputs():
    write({"t.csv": "sex,kids,day,y\nmale,1,20240301,0\nNA,3+,20240302,1\nfemale,2,20240313,0\n"})
    manifest = convert("t.csv", label="y", date_format="%Y%m%d")
    x, _ = first_batch(manifest, encode=True)
    preprocessor = Preprocessor(manifest, encode=True)
    np.testing.assert_array_equal(preprocessor(pd.read_csv("t.csv")), x)
    np.testing.assert_array_equal(preprocessor({"sex": "male", "kids": 1, "day": 20240301}), x[:1])
    np.testing.assert_array_equal(preprocessor({"sex": None, "kids": "3+", "day": "2024-03-02"}), x[1:2])


def test_a_code_that_has_lost_its_zeros_is_refused():
    write({"t.csv": "zip,n\n01234,1\n00501,2\n"})
    preprocessor = Preprocessor(convert("t.csv"), encode=True)
    with pytest.raises(SourceError, match='dtype={"zip": str}'):
        preprocessor(pd.read_csv("t.csv"))
    assert preprocessor(pd.read_csv("t.csv", dtype={"zip": str}))[:, :2].tolist() == [[0, 1], [1, 0]]
    with pytest.raises(SourceError, match='"n" is given as timestamp'):
        preprocessor({"zip": "01234", "n": pd.Timestamp("2020")})


def test_each_row_of_a_batch_may_write_its_date_in_its_own_way():
    write({"t.csv": "day,n\n25/03/2024,1\n02/03/2024,2\n"})
    days = Preprocessor(convert("t.csv"), features="day")([{"day": "02/03/2024"}, {"day": "2024-03-02"}])
    assert days.tolist() == [(dt.date(2024, 3, 2) - dt.date(1970, 1, 1)).days] * 2


def test_an_array_may_come_as_nested_lists():
    x = np.arange(12, dtype="float32").reshape(4, 3)
    np.testing.assert_array_equal(Preprocessor((x, np.arange(4)))(x[:2].tolist()), x[:2])


def test_validation_labels_may_have_another_integer_type():
    x = np.ones((4, 3), "float32")
    train = npy2tfrec.batches((x, np.arange(4, dtype="int64")))
    [(_, y)] = npy2tfrec.batches((x, np.arange(4, dtype="int32")), preprocessor=train.preprocessor)
    assert y.tolist() == [0, 1, 2, 3]


def test_quantiles_of_whole_amounts_are_not_taken_for_scores():
    manifest = convert({"x": np.ones(6), "quality": np.arange(3, 9)}, label="quality")
    quantiles = np.array([[4.2, 5.5, 6.9]])
    np.testing.assert_array_equal(Preprocessor(manifest).decode_predictions(quantiles), quantiles)
    assert Preprocessor(manifest).decode_predictions(np.eye(9)[[5]]).tolist() == [5]
    with pytest.raises(UsageError, match="not an array of real numbers"):
        Preprocessor(manifest).decode_predictions([[1, 0], [1]])


@pytest.fixture
def sales():
    days = pd.date_range("2024-01-01", periods=60).date
    frame = pd.DataFrame({"store": ["a"] * 60 + ["b"] * 60, "date": [*days, *days], "units": np.arange(120)})
    npy2tfrec.convert(frame, "sales", series="store", time="date", label="units")
    return frame


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda frame: frame.rename(columns={"store": "Store"}), 'no "store"'),
        (lambda frame: frame.rename(columns={"date": "Date"})[:5], 'no "date"'),
        (lambda frame: frame.drop(columns="store"), '(?s)two rows with one "date".*"store"'),
        (lambda frame: frame.iloc[[0, 1, 1]], "two rows with one"),
        (lambda frame: frame.iloc[[0, 1, 50]], "a longer step"),
    ],
)
def test_a_history_that_is_no_series_is_refused(sales, change, problem):
    with pytest.raises(UsageError, match=problem):
        Preprocessor("sales", window=3, features="units")(change(sales))


def test_a_saved_preprocessor_keeps_max_gap(sales):
    Preprocessor("sales", window=3, features="units", max_gap=dt.timedelta(days=2)).save("p.json")
    assert Preprocessor.load("p.json")(sales.iloc[[0, 1, 3]]).tolist() == [[0, 1, 3]]
    with pytest.raises(UsageError, match="a longer step"):
        Preprocessor.load("p.json")(sales.iloc[[0, 1, 4]])
    with pytest.raises(UsageError, match="Preprocessor.load"):
        Preprocessor("p.json")
