"""Checking images before they are stored, with their masks and boxes, and shrinking them if that was asked for."""

from .source import CheckedMedia

__all__ = ["CheckedMedia"]
