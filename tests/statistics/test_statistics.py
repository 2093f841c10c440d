"""The statistics in the manifest, against NumPy."""

import numpy as np
import pyarrow as pa
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal
from support import convert, first_batch, part_size


@pytest.mark.parametrize(
    ("dtype", "offset"), [("float64", 1e9), ("float32", 1e4), ("int64", 10**9), ("int8", 100), ("float16", 0)]
)
@pytest.mark.parametrize("shape", [(20_000,), (3000, 5, 3), (300, 2500)])
def test_statistics_and_scaling_stay_accurate_at_an_offset(dtype, offset, shape):
    values = (np.random.default_rng(0).normal(size=shape) * 3 + offset).astype(dtype)
    with part_size(400_000):
        manifest = convert({"x": values, "y": np.arange(len(values)) + 5.5}, label="y")
    exact = values.reshape(-1, shape[-1] if len(shape) > 1 else 1).astype(np.float64) - offset
    facts = manifest.splits["train"].statistics["x"]
    assert_allclose(np.ravel(facts["std"]), exact.std(axis=0), rtol=1e-7)
    assert_allclose(np.ravel(facts["mean"]), exact.mean(axis=0) + offset, rtol=1e-15, atol=1e-9)
    assert_array_equal(np.ravel(facts["min"]), exact.min(axis=0) + offset)
    x, y = first_batch(manifest, normalize=True, batch_size=len(values))
    assert x.dtype == "float32" and y[0] == 5.5
    assert_allclose(x.reshape(exact.shape), (exact - exact.mean(axis=0)) / exact.std(axis=0), atol=1e-5)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int64", "uint64", "float16", "float64"])
def test_each_column_of_a_wide_table_has_its_own_statistics(dtype):
    rng = np.random.default_rng(0)
    table = {f"c{i}": (rng.integers(0, 2 + 3**i, 1500) % 60_000).astype(dtype) for i in range(12)}
    if dtype == "int64":
        table |= {"negative": -table["c3"], "far": table["c3"] + 2**60, "sparse": table["c3"] * 10**6}
    if dtype.startswith("float"):
        table["c1"][700], table["c2"][1400], table["c3"][5] = nan, 0.5, np.inf
    with part_size(60_000):
        statistics = convert(table).splits["train"].statistics
    for name, values in table.items():
        facts, finite = statistics[name], values[np.isfinite(values)]
        assert (facts["count"], facts["min"], facts["max"]) == (len(finite), finite.min(), finite.max())
        assert_allclose(facts["mean"], finite.mean(dtype="float64"))
        distinct, counts = (array.tolist() for array in np.unique(finite, return_counts=True))
        is_counted = len(distinct) <= 1000 and 0.5 not in distinct
        assert facts.get("counts") == (list(map(list, zip(distinct, counts, strict=True))) if is_counted else None)


def test_statistics_count_what_is_not_finite_and_stay_strict_json():
    manifest = convert({"x": np.array([[1, nan, 1e308], [np.inf, nan, -1e308], [3, nan, 0]]), "c": np.full(3, 0.1)})
    facts = manifest.splits["train"].statistics
    assert (facts["x"]["nan"], facts["x"]["infinite"], facts["x"]["count"]) == (3, 1, [2, 0, 3])
    assert (facts["x"]["mean"][:2], facts["x"]["max"], facts["c"]["std"]) == ([2, None], [3, None, 1e308], 0)
    assert first_batch(manifest, normalize=True, features="c").tolist() == [0, 0, 0]


def test_value_counts_have_a_budget_in_which_labels_and_text_come_first():
    n = np.arange(2000)
    table = {f"f{i}": (n + i) % 900 for i in range(400)} | {"flag": n % 2, "y": n % 950, "word": (n % 800).astype(str)}
    found = []
    for size in (8 << 20, 1 << 20):
        with part_size(size):
            statistics = convert(pa.table(table), label="y").splits["train"].statistics
        found.append({name: len(facts["counts"]) for name, facts in statistics.items() if "counts" in facts})
    assert found == [{"flag": 2, "y": 950, "word": 800}] * 2 and statistics["f0"]["max"] == 899
