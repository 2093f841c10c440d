"""The functions of the compiled library, and its structs as NumPy dtypes. Each call releases the GIL.

The C files beside this one describe the functions' arguments and the structs' members.
"""

import ctypes
import os
from pathlib import Path
from typing import Any

import numpy as np

_LIBRARY_PATH = Path(__file__).with_name("codec.dll" if os.name == "nt" else "codec.so")

try:
    _library = ctypes.CDLL(str(_LIBRARY_PATH))
except OSError as error:
    raise ImportError(f"npy2tfrec's compiled library did not load ({error}). Install npy2tfrec with pip.") from None


def _function(name: str, *, arguments: int, result: Any = ctypes.c_int64) -> Any:
    """Return a function of the library. All its arguments are passed as 64-bit integers, including addresses."""
    function = getattr(_library, name)
    function.argtypes = [ctypes.c_int64] * arguments
    function.restype = result
    return function


crc32c = _function("crc32c", arguments=3, result=ctypes.c_uint32)
crc32c_spans = _function("crc32c_spans", arguments=5, result=None)
find_records = _function("find_records", arguments=6)
measure_records = _function("measure_records", arguments=4, result=None)
encode_records = _function("encode_records", arguments=5, result=None)
index_keys = _function("index_keys", arguments=1, result=None)
decode_records = _function("decode_records", arguments=7)
copy_lists = _function("copy_lists", arguments=3, result=None)
survey_records = _function("survey_records", arguments=6)
read_spans = _function("read_spans", arguments=6)
read_diverted_spans = _function("read_diverted_spans", arguments=6, result=ctypes.c_bool)
fingerprint_rows = _function("fingerprint_rows", arguments=5, result=None)
are_finite = _function("are_finite", arguments=3)
sum_bytes = _function("sum_bytes", arguments=5, result=None)
pick_nearest = _function("pick_nearest", arguments=7, result=None)
blend_floats = _function("blend_floats", arguments=7, result=None)
blend_doubles = _function("blend_doubles", arguments=7, result=None)
blend_pixels = _function("blend_pixels", arguments=5, result=None)
choose_instructions = _function("choose_instructions", arguments=1)

#: The sets of instructions that `choose_instructions` takes by their position. Each includes those before it.
INSTRUCTIONS = ("portable", "crc", "avx2", "vpclmulqdq")
choose_instructions(len(INSTRUCTIONS))


def _struct(members: str) -> np.dtype:
    """Return the dtype of a struct from the names of its members, which all take 8 bytes."""
    return np.dtype([(name, np.int64) for name in members.split()])


#: `Input` in encode.c describes the values of one key to encode.
INPUT = _struct("form prefix prefix_bytes list_tag valid values item_bytes is_signed value_bytes bounds offsets width")
#: `Key` in example.h is one key of the Examples that are being read.
KEY = _struct("name name_bytes is_feature_list seen entry_at entry_end next")
#: `Keys` in example.h is a hash table of such keys. It also reports the row and the key at which a call failed.
KEYS = _struct("keys count room slots slot_count unknown_fields row key")
#: `Output` in decode.c says where the decoded values of one key go.
OUTPUT = _struct(
    "kind item_bytes fixed_bytes valid values entries ends counts steps "
    "total_lists total_count total_bytes lists count bytes"
)
#: `Axis` in resample.c says how one axis of a crop or a resize is made.
AXIS = np.dtype(
    {
        "names": ["size", "low", "high", "resized", "offset", "new_size", "is_flipped"],
        "formats": [np.int64, np.float64, np.float64, np.int64, np.int64, np.int64, np.int64],
    }
)

# These sizes must equal those in resample.c.
#: At most this many old rows or columns, the taps, are blended into a new one.
MOST_TAPS = 64
#: This many bytes of a row are blended at a time.
STRIP_BYTES = 64
#: The size of a `Taps` struct, which holds the weights for one new row or column.
TAPS_BYTES = 144

# These are the kinds of list that a tf.train.Feature holds, by their protobuf field numbers.
BYTES_LIST = 1
FLOAT_LIST = 2
INT64_LIST = 3
LIST_NAMES = {BYTES_LIST: "bytes_list", FLOAT_LIST: "float_list", INT64_LIST: "int64_list"}

# These are the failures that `decode_records` and `survey_records` return. They return 0 for success.
MALFORMED = 1
WRONG_KIND = 2
WRONG_COUNT = 3
ABSENT = 4
TOO_MANY_KEYS = 5


def address(array: np.ndarray | None) -> int:
    """Return the address of a contiguous array, or 0 for None.

    The caller must keep the array alive for as long as the library may use it.
    """
    if array is None:
        return 0
    assert array.flags.c_contiguous
    return array.ctypes.data


def key_table(keys: np.ndarray, count: int, slots: np.ndarray) -> np.ndarray:
    """Return a `KEYS` struct over an array of `KEY`, of which the first `count` are in use."""
    table = np.zeros(1, KEYS)
    table["keys"] = address(keys)
    table["count"] = count
    table["room"] = len(keys)
    table["slots"] = address(slots)
    table["slot_count"] = len(slots)
    return table


def empty_slots(key_count: int) -> np.ndarray:
    """Return the slots of an empty hash table. Their number is a power of two, and more than twice that of the keys."""
    return np.zeros(2 << key_count.bit_length(), np.int64)
