"""A newcomer's slips get an error that leads to the right call."""

import numpy as np
import pandas as pd
import pytest
from support import convert, run, same_bits

import npy2tfrec
from npy2tfrec import UsageError, batches
from npy2tfrec import transforms as T

X = np.arange(40, dtype="float32").reshape(20, 2)
Y = np.arange(20) % 2


@pytest.mark.parametrize("options", [{"validation_split": 0.2}, {"split": 0.2}, {"split": {"train": 0.8, "val": 0.2}}])
def test_a_loader_that_is_asked_to_split_names_from_arrays(options):
    with pytest.raises(UsageError, match="from_arrays"):
        batches((X, Y), **options)


def test_labels_as_the_second_argument():
    with pytest.raises(UsageError, match=r"load\(\(x, y\)\)"):
        batches(X, Y)


@pytest.mark.parametrize("held_out", [X[:4], (X[:4], Y[:4])], ids=["prediction", "validation"])
@pytest.mark.parametrize("options", [{"normalize": True}, {"encode": True}, {"encode": "labels"}, {"missing": "mean"}])
def test_held_out_arrays_are_not_preprocessed_by_their_own_statistics(held_out, options):
    with pytest.raises(UsageError, match=r"preprocessor=train\.preprocessor"):
        batches(held_out, **options)


@pytest.mark.parametrize(
    "preprocessor_of",
    [
        lambda data: batches(data, normalize=True, shuffle=True).preprocessor,
        lambda data: batches(data, normalize=True, allow="own-statistics").preprocessor,
        lambda data: npy2tfrec.Preprocessor(data, normalize=True),
    ],
)
def test_held_out_arrays_are_scaled_as_the_training_arrays_were(preprocessor_of):
    preprocessor = preprocessor_of((X, Y))
    [to_predict] = batches(X[:4], preprocessor=preprocessor)
    [(to_validate, _)] = batches((X[:4], Y[:4]), preprocessor=preprocessor)
    np.testing.assert_allclose(to_predict, (X[:4] - X.mean(axis=0)) / X.std(axis=0), rtol=1e-5)
    assert same_bits(to_validate, to_predict)


def test_a_history_needs_the_column_that_sorted_the_training_rows():
    newest_first = pd.DataFrame({"day": np.arange(20)[::-1], "y": np.arange(20.0)[::-1]})
    preprocessor = batches(convert(newest_first, label="y", id="day", time="day"), window=3).preprocessor
    preprocessor.save("saved.json")
    preprocessor = npy2tfrec.Preprocessor.load("saved.json")
    assert preprocessor(newest_first).tolist() == [[17, 18, 19]]
    with pytest.raises(UsageError, match='no "day"'):
        preprocessor(newest_first[["y"]])


def test_the_load_line_of_one_time_series_has_a_window():
    pd.DataFrame({"day": np.arange(20), "y": np.arange(20) / 7}).to_csv("t.csv", index=False)
    assert "window=" in run("convert", "t.csv", "--label", "y", "--id", "day", "--time", "day").stdout


def test_normalize_refuses_numbers_in_the_units_of_integer_pixels():
    pixels = np.full((2, 4, 4, 3), 255, np.uint8)
    with pytest.raises(UsageError, match="Divide them by 255"):
        batches(pixels, transform=T.Normalize(127.5, 127.5))
    [scaled] = batches(pixels, transform=T.Normalize(0.5, 0.5))
    np.testing.assert_allclose(scaled, 1, rtol=1e-6)


def test_one_mean_still_suits_a_volume_that_a_function_gave_another_axis():
    volumes = np.random.default_rng(0).normal(5, 2, (4, 6, 6, 6))
    data = npy2tfrec.from_arrays({"x": volumes}, channel_axis={"x": "none"})
    [scaled] = batches(data, normalize=True, transform=lambda row, rng: {"x": row["x"][None]})
    np.testing.assert_allclose(scaled[:, 0], (volumes - volumes.mean()) / volumes.std(), atol=1e-5)


def test_a_dataloader_has_the_preprocessor():
    pytest.importorskip("torch")
    data = batches((X, Y), normalize=True, shuffle=True)
    assert data.to_dataloader().preprocessor is data.preprocessor
