"""Files that hold arrays: NPY, NPZ and HDF5."""
