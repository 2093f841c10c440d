"""The compiled library: its functions, and its structs as NumPy dtypes. Each call releases the GIL."""

import ctypes
import os
from pathlib import Path
from typing import Any

import numpy as np

try:
    _library = ctypes.CDLL(str(Path(__file__).with_name("codec.dll" if os.name == "nt" else "codec.so")))
except OSError as error:
    raise ImportError(f"npy2tfrec's compiled library did not load ({error}). Install npy2tfrec with pip.") from None


def _function(name: str, arguments: int, result: Any = ctypes.c_int64) -> Any:
    function = getattr(_library, name)
    function.argtypes, function.restype = [ctypes.c_int64] * arguments, result  # Addresses go as integers.
    return function


crc32c = _function("crc32c", 3, ctypes.c_uint32)
crc32c_spans = _function("crc32c_spans", 5, None)
find_records = _function("find_records", 6)
measure_records = _function("measure_records", 4, None)
encode_records = _function("encode_records", 5, None)
index_keys = _function("index_keys", 1, None)
decode_records = _function("decode_records", 7)
copy_lists = _function("copy_lists", 3, None)
survey_records = _function("survey_records", 6)
read_spans = _function("read_spans", 8)
fingerprint_rows = _function("fingerprint_rows", 5, None)
resize = _function("resize", 10, None)


def _struct(members: str) -> np.dtype:
    return np.dtype([(name, np.int64) for name in members.split()])


INPUT = _struct("form prefix prefix_bytes list_tag valid values item_bytes is_signed value_bytes bounds offsets width")
KEY = _struct("name name_bytes is_feature_list seen entry_at entry_end next")
KEYS = _struct("keys count room slots slot_count unknown_fields row key")
OUTPUT = _struct(
    "kind item_bytes fixed_bytes valid values entries ends counts steps "
    "total_lists total_count total_bytes lists count bytes"
)
#: As in resize.c.
MOST_TAPS, STRIP_BYTES, TAPS_BYTES = 64, 64, 144

#: The kinds of list that a Feature holds, by their field numbers.
BYTES_LIST, FLOAT_LIST, INT64_LIST = 1, 2, 3
LIST_NAMES = {BYTES_LIST: "bytes_list", FLOAT_LIST: "float_list", INT64_LIST: "int64_list"}
MALFORMED, WRONG_KIND, WRONG_COUNT, ABSENT, TOO_MANY_KEYS = range(1, 6)


def address(array: np.ndarray | None) -> int:
    """Of a contiguous array, which the caller keeps alive for as long as the library may use it."""
    if array is None:
        return 0
    assert array.flags.c_contiguous
    return array.ctypes.data


def key_table(keys: np.ndarray, count: int, slots: np.ndarray) -> np.ndarray:
    return np.array([(address(keys), count, len(keys), address(slots), len(slots), 0, 0, 0)], KEYS)


def empty_slots(keys: int) -> np.ndarray:
    return np.zeros(2 << keys.bit_length(), np.int64)
