"""The part of the number formats that other sources share."""

from .values.null_numbers import null_values

__all__ = ["null_values"]
