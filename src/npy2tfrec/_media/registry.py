"""The media types that there are."""

from functools import cache
from importlib import import_module

from .media_type import MediaType

#: For each type's name, its module and class. They are imported on first use, since they need NumPy.
MEDIA_TYPES = {"image": ("image.image_type", "ImageType"), "audio": ("audio", "AudioType")}


@cache
def media_type_named(name: str) -> MediaType:
    module, class_name = MEDIA_TYPES[name]
    return getattr(import_module(f".{module}", __package__), class_name)()


def all_media_types() -> list[MediaType]:
    return [media_type_named(name) for name in MEDIA_TYPES]


def media_type_of_file(name: str) -> MediaType | None:
    """Return the type that a file has by the ending of its name, if it has one."""
    name = name.lower()
    return next((media for media in all_media_types() if name.endswith(media.extensions)), None)


def media_type_of_format(format_name: str) -> MediaType:
    """Return the type of the files that a format such as "images" stands for."""
    [media] = [media for media in all_media_types() if media.format == format_name]
    return media
