"""`sampling_rate=` and `future=`."""

import numpy as np
import pytest
from support import convert, first_batch

import npy2tfrec
from npy2tfrec import UsageError

STEPS = np.arange(60)


@pytest.fixture
def sales():
    table = {"sales": STEPS * 1.0, "price": 100 + STEPS, "day": np.array(["work", "rest"])[STEPS % 7 // 5]}
    return convert(table, label="sales")


@pytest.mark.parametrize(("window", "rate", "stride"), [(4, 3, 1), (5, 2, 3), (1, 4, 2)])
def test_a_window_takes_the_rows_that_keras_takes(tf, sales, window, rate, stride):
    span = (window - 1) * rate + 1
    keras = tf.keras.utils.timeseries_dataset_from_array(
        STEPS[:-1] * 1.0, STEPS[span:] * 1.0, window, stride, rate, batch_size=100
    )
    [(expected_x, expected_y)] = keras.as_numpy_iterator()
    x, y = first_batch(sales, window=window, sampling_rate=rate, stride=stride, features="sales", batch_size=100)
    assert len(x) == (len(STEPS) - span - 1) // stride + 1
    np.testing.assert_array_equal(x[: len(expected_x)], expected_x)
    np.testing.assert_array_equal(y[: len(expected_y)], expected_y)


@pytest.mark.parametrize("shuffle", [False, True, "rows"])
def test_future_inputs_are_at_the_steps_of_the_horizon(sales, shuffle):
    options = {"window": 3, "sampling_rate": 2, "horizon": [5, 1, 2], "features": "sales", "shuffle": shuffle}
    x, y = first_batch(sales, future="price", batch_size=100, **options)
    assert list(x) == ["sales", "price_future"]
    assert len(y) == 51
    np.testing.assert_array_equal(x["sales"], x["sales"][:, :1] + [0, 2, 4])
    np.testing.assert_array_equal(y, x["sales"][:, -1:] + [5, 1, 2])
    np.testing.assert_array_equal(x["price_future"], y + 100)


def test_future_inputs_are_scaled_and_encoded_as_the_others(tf, sales):
    options = {"window": 4, "horizon": range(1, 3), "future": ["price", "day"]}
    x, _ = first_batch(sales, encode="ids", **options)
    for name in ("price", "day"):
        np.testing.assert_array_equal(x[f"{name}_future"][0], x[name][2, 2:])
    spec, _ = npy2tfrec.load(sales, encode=True, **options).element_spec
    shapes = {name: tuple(tensor.shape[1:]) for name, tensor in spec.items()}
    assert shapes == {"inputs": (4, 5), "price_future": (2, 1), "day_future": (2, 3)}


def test_missing_future_inputs_are_refused_or_masked():
    dataset = convert({"sales": STEPS, "price": np.where(STEPS == 3, np.nan, 1)}, label="sales")
    options = {"window": 2, "features": "sales", "future": "price"}
    with pytest.raises(UsageError, match='"price" of train would load with NaN'):
        npy2tfrec.batches(dataset, **options)
    assert first_batch(dataset, missing="mask", **options)[0]["price_future_missing"].nonzero()[0].tolist() == [1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 3, "future": "sales"}, "is the label"),
        ({"window": 3, "future": "prise"}, 'Did you mean "price"'),
        ({"future": "price"}, "Pass window="),
        ({"sampling_rate": 2}, "Pass window="),
        ({"window": 3, "sampling_rate": 0}, "1 or more"),
    ],
)
def test_mistakes_are_refused(sales, options, message):
    with pytest.raises(UsageError, match=message):
        npy2tfrec.batches(sales, **options)
