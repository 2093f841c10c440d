"""`--tile`: a row for each tile of a source's pictures, which are images or arrays, with its masks and boxes."""

from .numbering import ROW_ID, with_picture_id
from .source import TiledSource
from .step import OFFSET

__all__ = ["OFFSET", "ROW_ID", "TiledSource", "with_picture_id"]
