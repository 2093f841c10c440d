"""Crops, flips and the like, for `transform=`. They have torchvision's meanings and defaults.

    from npy2tfrec import transforms as T

    load("photos", shuffle=True, transform=[T.RandomResizedCrop(224), T.RandomFlip(), T.ChannelsFirst()])

A row's images, masks and boxes move together. What is random depends only on the seed, the epoch and the row's place.
"""

from ._preprocess.transforms.channels import ChannelsFirst, ChannelsLast, Normalize
from ._preprocess.transforms.geometry import CenterCrop, RandomCrop, RandomFlip, RandomResizedCrop, Resize

__all__ = [
    "CenterCrop",
    "ChannelsFirst",
    "ChannelsLast",
    "Normalize",
    "RandomCrop",
    "RandomFlip",
    "RandomResizedCrop",
    "Resize",
]
