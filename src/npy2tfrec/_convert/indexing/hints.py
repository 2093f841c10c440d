"""Wording that the errors of `index` share. Most of what it refuses, `convert` can take."""

from ..._wording import either

CONVERT = f"`{either('npy2tfrec convert', 'npy2tfrec.convert')}`"
