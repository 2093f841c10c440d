"""HDF5 datasets as h5py gives them, whether a file or the caller holds them: opening, unpacking and refusing them."""
