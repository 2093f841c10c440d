"""NetCDF files, against NetCDF's own library and SciPy."""

import sys
import zipfile
from pathlib import Path

import h5netcdf
import numpy as np
import pytest
import scipy.io
from support import arrays, by_split, convert, lists, part_size, same_bits

from npy2tfrec import MissingDependencyError, SourceError

REAL_FILES = Path(scipy.io.__file__).parent / "tests/data"
GRID = np.arange(20 * 3 * 2).reshape(20, 3, 2)
FORMS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF4_CLASSIC", "NETCDF4"]


@pytest.fixture
def netcdf4():
    return pytest.importorskip("netCDF4")


def write_weather(netcdf4, path, form):
    with netcdf4.Dataset(path, "w", format=form) as file:

        def add(name, dtype, dimensions, values, fill_value=None, **attributes):
            variable = file.createVariable(name, dtype, dimensions.split(), fill_value=fill_value)
            variable.setncatts(attributes)
            variable.set_auto_maskandscale(False)
            variable[: len(values)] = values

        for name, size in {"time": None, "lat": 3, "lon": 2, "letters": 4}.items():
            file.createDimension(name, size)
        grid = "time lat lon"
        letters = np.array([b"ab", "é".encode()] * 10, "S4").view("S1").reshape(20, 4)
        add("time", "f8", "time", np.arange(20) * 1.5, units="hours since 2001-02-03 04:00:00", bounds="span")
        add("span", "f8", "time lon", GRID[:, 0])
        add("lat", "f4", "lat", [1, 2, 3])
        add("area", "f4", "lat lon", GRID[0])
        add("unfinished", "f4", grid, GRID[:15], coordinates="area")
        add("counts", "i2", grid, GRID)
        add("unfinished_counts", "i2", grid, GRID[:15])
        add("unsigned", "i1", grid, (GRID + 100).astype("i1"), _Unsigned="true")
        add("packed", "i2", grid, GRID, fill_value=7, scale_factor=0.25, add_offset=270.0)
        add("bounded", "f4", grid, GRID, valid_range=np.float32([5, 100]), missing_value=np.float32(50))
        add("label", "i4", "time", np.arange(18))
        add("station", "S1", "time letters", letters)
        file.createVariable("crs", "i4")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["a.nc", "a", "a.h5", "a.zip"])
def test_values_are_those_of_netcdfs_library(netcdf4, form, name):
    write_weather(netcdf4, "a.nc", form)
    if name == "a.zip":
        with zipfile.ZipFile(name, "w") as archive:
            archive.write("a.nc")
    else:
        Path(name).write_bytes(Path("a.nc").read_bytes())
    with part_size(600):
        dataset = convert(name)
    found = arrays(dataset)
    numbers = ["unfinished", "counts", "unfinished_counts", "unsigned", "packed", "bounded", "label"]
    assert found.keys() == {*numbers, "time", "station"}
    with netcdf4.Dataset("a.nc") as file:
        for key in numbers:
            np.testing.assert_array_equal(found[key], file[key][:].astype(float).filled(np.nan), key)
        times = netcdf4.num2date(file["time"][:], file["time"].units, only_use_cftime_datetimes=False)
    assert found["time"].astype("M8[us]").tolist() == times.tolist()
    assert (found["counts"].dtype, found["unsigned"].dtype) == (np.int16, np.uint8)
    assert lists(dataset)["station"] == ["ab", "é"] * 10
    assert list(dataset.ids) == ["time"]


@pytest.mark.parametrize(
    ("units", "calendar", "number", "expected"),
    [
        ("hours since 1-1-1 00:00:0.0", "standard", 17067072, np.datetime64("1948-01-01")),
        ("Days since 2000-01-01T00:00:00+02:00", "proleptic_gregorian", 1, np.datetime64("2000-01-01T22")),
        ("days since 2000-01-01", "360_day", 59, 59),
        ("months since 2000-01-01", "standard", 3, 3),
    ],
)
def test_times(units, calendar, number, expected):
    with h5netcdf.File("a.h5", "w") as file:
        file.dimensions = {"row": 2}
        file.create_variable("t", ("row",), data=np.int32([number] * 2)).attrs.update(units=units, calendar=calendar)
    found = arrays(convert("a.h5"))["t"]
    assert (found.astype("M8[us]") if isinstance(expected, np.datetime64) else found)[0] == expected


def test_a_variable_along_another_dimension_is_refused_though_it_is_as_long():
    with h5netcdf.File("a.nc", "w") as file:
        file.dimensions = {"time": 3, "lat": 3}
        file.create_variable("x", ("time", "lat"), data=np.eye(3))
        file.create_variable("weight", ("lat",), data=np.ones(3))
    with pytest.raises(SourceError, match=r'(?s)first dimension is .lat.*drop="weight"'):
        convert("a.nc")
    assert lists(convert("a.nc", drop="weight")) == {"x": np.eye(3).tolist()}
    assert lists(convert("a.nc", select="weight")) == {"weight": [1, 1, 1]}


def test_groups_are_splits_and_strings_are_text(netcdf4):
    words = {"train": ["a", "é", ""], "test": ["dd"]}
    with netcdf4.Dataset("a.nc", "w") as file:
        for split, values in words.items():
            group = file.createGroup(split)
            group.createDimension("row", len(values))
            group.createVariable("word", str, ("row",))[:] = np.array(values, object)
    assert by_split(convert("a.nc")) == {split: {"word": values} for split, values in words.items()}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("share", [0.002, 0.05, 0.9])
def test_a_file_that_is_cut_short(netcdf4, form, share):
    write_weather(netcdf4, "a.nc", form)
    content = Path("a.nc").read_bytes()
    Path("a.nc").write_bytes(content[: int(len(content) * share)])
    with pytest.raises(SourceError, match="a.nc"):
        convert("a.nc")


@pytest.mark.parametrize("path", sorted(REAL_FILES.glob("*.nc")), ids=lambda path: path.name)
def test_real_files(netcdf4, path):
    with netcdf4.Dataset(path) as file:
        for key, variable in file.variables.items():
            if variable.dtype != "S1" and "since" not in getattr(variable, "units", ""):
                expected = variable[:].astype(float).filled(np.nan)
                np.testing.assert_allclose(arrays(convert(path, select=key))[key], expected, 1e-6, err_msg=key)


def test_version_3_as_scipy_writes_it():
    with scipy.io.netcdf_file("a.nc", "w") as file:
        for name, size in zip("abc", GRID.shape, strict=True):
            file.createDimension(name, size)
        file.createVariable("x", "i4", tuple("abc"))[:] = GRID
    assert same_bits(arrays(convert("a.nc"))["x"], GRID.astype("i4"))


def test_a_missing_library_names_the_extra(monkeypatch):
    h5netcdf.File("a.nc", "w").close()
    monkeypatch.setitem(sys.modules, "h5netcdf", None)
    with pytest.raises(MissingDependencyError, match='"science" extra'):
        convert("a.nc")
