"""The part of type inference that other sources share."""

from .cells import CellEvidence, CellOptions

__all__ = ["CellEvidence", "CellOptions"]
