"""Columns of cells: which formats fit one, which of those it gets, and its values in that format.

Other sources use the names below to read text as a CSV file's would be read.
"""

from .column import CellDoesNotFit, Cells, parse_texts
from .inference import CellEvidence
from .options import CellOptions

__all__ = ["CellDoesNotFit", "CellEvidence", "CellOptions", "Cells", "parse_texts"]
