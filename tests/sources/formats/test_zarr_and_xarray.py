"""Zarr stores against Zarr, and xarray's data, in memory and in the files that it writes, against xarray."""

import shutil
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import zarr
from support import arrays, convert, lists, part_size, same_bits

import npy2tfrec
from npy2tfrec import SourceError, UsageError

X = np.random.default_rng(0).normal(size=(50, 8, 6)).astype(np.float32)
IS_ZARR_2 = zarr.__version__.startswith("2.")
VERSIONS = [{}] if IS_ZARR_2 else [{"zarr_format": 2}, {"zarr_format": 3}]


def save(path, values, version):
    zarr.open_array(path, mode="w", shape=values.shape, chunks=7, dtype=values.dtype, **version)[:] = values


def save_group(path, version, **members):
    zarr.open_group(path, mode="w", **version)
    for name, values in members.items():
        save(f"{path}/{name}", values, version)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("path", ["x.zarr", "x"])
def test_an_array(version, path):
    save(path, X, version)
    with part_size(600):
        assert same_bits(arrays(convert(path))["x"], X)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_folder_of_stores_named_for_splits(version):
    labels = np.arange(50) % 2  # Zero is the fill value, and no missing value.
    save_group("data/train.zarr", version, x=X[:40], y=labels[:40])
    save_group("data/test.zarr", version, x=X[40:], y=labels[40:])
    Path("data/README.md").write_text("Two stores.")
    for sources in ("data", ["data/train.zarr", "data/test.zarr"]):
        dataset = convert(sources, label="y")
        assert same_bits(arrays(dataset, "train")["x"], X[:40])
        assert same_bits(arrays(dataset, "test")["y"], labels[40:])


@pytest.mark.parametrize("version", VERSIONS)
def test_a_damaged_chunk_and_an_archive_are_refused(version):
    save("x.zarr", X, version)
    shutil.make_archive("packed", "zip", base_dir="x.zarr")
    with pytest.raises(SourceError, match="Unpack"):
        convert("packed.zip")
    chunk = next(path for path in Path("x.zarr").rglob("0*") if path.is_file())
    chunk.write_bytes(b"not a chunk, though it is long enough")
    with pytest.raises(SourceError, match="x.zarr is damaged"):
        convert("x.zarr")


def test_pickles_are_never_loaded():
    Path("x.zarr").mkdir()
    Path("x.zarr/.zarray").write_text(
        '{"zarr_format": 2, "shape": [2], "chunks": [2], "dtype": "<i8", "order": "C", "fill_value": 0, '
        '"filters": null, "compressor": {"id": "pickle"}}'
    )
    Path("x.zarr/0").write_bytes(numcodecs.Pickle().encode(np.ones(2, "<i8")))
    with pytest.raises(SourceError, match="pickle"):
        convert("x.zarr")


@pytest.fixture
def weather():
    xarray = pytest.importorskip("xarray")
    times = np.datetime64("2020-01-01T00:00:00.123456789") + np.arange(50) * np.timedelta64(10**9 + 1, "ns")
    grid = ("time", "lat", "lon")
    variables = {
        "x": (grid, X),
        "packed": (grid, np.where(X > 1, np.nan, np.abs(X.round())).astype(float)),
        "gappy": (grid, np.where(X > 1, np.nan, X)),
        "wet": ("time", X[:, 0, 0] > 0),
        "word": ("time", np.array(["a", "éb"] * 25, object)),
        "crs": ((), 0),
    }
    dataset = xarray.Dataset(variables, {"time": times, "lat": np.arange(8.0)})
    dataset["packed"].encoding = {"dtype": "int16", "scale_factor": 0.5, "_FillValue": -99}
    dataset["gappy"].encoding = {"_FillValue": -999.0}
    return dataset


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["memory", "zarr 2", "zarr 3", "netcdf"])
def test_a_dataset_is_its_variables(weather, form):
    if form == "netcdf":
        weather.to_netcdf("stored", engine="h5netcdf")
    elif form != "memory":
        weather.to_zarr("stored", zarr_format=int(form[-1]))
    dataset = convert(weather if form == "memory" else "stored")
    found = arrays(dataset)
    assert found.keys() == {"x", "packed", "gappy", "wet", "word", "time"}
    for name in ("x", "packed", "gappy", "wet"):
        assert same_bits(found[name], weather[name].values), name
    assert np.array_equal(found["time"].astype("M8[ns]"), weather["time"].values)
    assert lists(dataset)["word"] == ["a", "éb"] * 25
    assert list(dataset.ids) == ["time"]


def test_a_data_array_keeps_its_axes(weather):
    assert same_bits(arrays(convert(weather["x"]))["x"], X)
    assert same_bits(arrays(convert({"other": weather["x"]}))["other"], X)
    with npy2tfrec.Writer("written") as writer:
        writer.write_batch({"x": weather["x"][:-1]})
        writer.write({"x": weather["x"][-1]})
    assert same_bits(arrays("written")["x"], X)


def test_a_dataset_whose_variables_do_not_line_up(weather):
    weather["turned"] = weather["x"].transpose("lat", ...)
    with pytest.raises(UsageError, match="transpose"):
        convert(weather)
    assert same_bits(arrays(convert(weather.transpose("time", ...)))["turned"], X)


@pytest.mark.parametrize("version", VERSIONS, ids=str)
def test_a_glob_matches_stores(version):
    save("d/part1.zarr", X[:20], version)
    save("d/part2.zarr", X[20:], version)
    save("d/other.zarr", X[:, 0], version)
    assert same_bits(arrays(convert("x=d/part*.zarr"))["x"], X)
    save_group("train.zarr", version, x=X[:20])
    save_group("test.zarr", version, x=X[20:])
    assert same_bits(arrays(convert("*.zarr"), "test")["x"], X[20:])
