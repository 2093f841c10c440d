"""`--tile`: a row for each tile of a source's pictures, which are images or arrays, with its masks and boxes."""

from .numbering import with_picture_id
from .source import TiledSource

__all__ = ["TiledSource", "with_picture_id"]
