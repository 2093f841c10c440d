"""Copies an NPY file's array, as x, to Zarr or NetCDF: python science_inputs.py SOURCE OUTPUT.{zarr,nc4,nc}"""

import sys

import netCDF4
import numpy as np
import zarr

CHUNK_ROWS = 64


def fill(target, array):
    for start in range(0, len(array), CHUNK_ROWS):
        rows = array[start : start + CHUNK_ROWS]
        target[start : start + len(rows)] = rows


def main(source, output):
    array = np.load(source, mmap_mode="r")
    if output.endswith(".zarr"):
        chunks = (CHUNK_ROWS, *array.shape[1:])
        fill(zarr.open_array(output, mode="w", shape=array.shape, chunks=chunks, dtype=array.dtype), array)
        return
    with netCDF4.Dataset(output, "w", format="NETCDF4" if output.endswith(".nc4") else "NETCDF3_64BIT_OFFSET") as file:
        sizes = {"row": None, "token": array.shape[1], "channel": array.shape[2]}
        for name, size in sizes.items():
            file.createDimension(name, size)
        fill(file.createVariable("x", array.dtype, tuple(sizes)), array)


if __name__ == "__main__":
    main(*sys.argv[1:])
