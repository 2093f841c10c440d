"""The media types that there are."""

from functools import cache
from importlib import import_module

from .media_type import MediaType

#: For each type's name, its module and class. They are imported on first use, since they need NumPy.
MEDIA_TYPES = {"image": ("image.image_type", "ImageType")}


@cache
def media_type_named(name: str) -> MediaType:
    module, class_name = MEDIA_TYPES[name]
    return getattr(import_module(f".{module}", __package__), class_name)()


def all_media_types() -> list[MediaType]:
    return [media_type_named(name) for name in MEDIA_TYPES]
