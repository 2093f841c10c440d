"""Sound as a `MediaType`. soundfile decodes it, and soxr changes its rate."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from .._errors import UsageError, require
from .._geometry.resampling import resample
from .._geometry.viewport import Axis, one_row
from .._wording import counted, option, quoted
from .media_type import (
    BadMedia,
    DecodeOptions,
    Extent,
    MaskRole,
    MediaDecoder,
    MediaStatistics,
    MediaType,
    OpenedMedia,
    Waveform,
)

#: This is 1 GiB as float32, and about 50 minutes of a CD.
_MOST_SAMPLES = 1 << 28
_SAMPLE_BYTES = 4
_FRAMES_PER_BLOCK = 1 << 18
_SIGNATURES = (b"fLaC", b"OggS", b"ID3")
# In these formats, a read from the middle of a file gives just what a read from its start does.
_FORMATS_THAT_SEEK_EXACTLY = ("WAV", "WAVEX", "FLAC")

# The library shortens a WAV or Ogg file that is cut, and says so only in its log.
_DATA_SIZES_IN_THE_LOG = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.MULTILINE)
_CUT_OGG_IN_THE_LOG = re.compile("end-of-stream|ended unexpectedly|junk after the last page", re.IGNORECASE)
# A program that writes a WAV file to a pipe cannot know its size, and gives about 2 or 4 GiB.
_LEAST_UNKNOWN_SIZE = 0x7FFF_0000


@cache
def _soundfile() -> Any:
    return require("soundfile", "audio", "Reading audio")


@contextmanager
def _open_sound(data: bytes) -> Iterator[Any]:
    """Yield a file that is not decoded yet. Whatever the library raises inside the `with` block becomes a BadMedia."""
    library = _soundfile()
    if not data:
        raise BadMedia("is missing or empty")
    try:
        with library.SoundFile(io.BytesIO(data)) as sound:
            yield sound
    except library.SoundFileError as error:
        cause = getattr(error, "error_string", str(error)).rstrip(".")
        raise BadMedia(f"is damaged, or is none of WAV, FLAC, Ogg and MP3 ({cause})") from None


def _says_it_is_cut(sound: Any) -> bool:
    sizes = _DATA_SIZES_IN_THE_LOG.search(sound.extra_info)
    if sizes:
        declared, present = map(int, sizes.groups())
        return present < declared < _LEAST_UNKNOWN_SIZE
    return sound.format == "OGG" and bool(_CUT_OGG_IN_THE_LOG.search(sound.extra_info))


def _length_at(frames: int, rate: int, new_rate: int) -> int:
    """Return how many samples a sound has at another rate."""
    return max(1, (frames * new_rate + rate // 2) // rate)


@dataclass(frozen=True)
class AudioStatistics(MediaStatistics):
    """How many files have each sample rate and each number of channels, and the range of their lengths."""

    rates: Counter[int]
    channels: Counter[int]
    #: The lengths in samples of the files that have each rate.
    lengths: dict[int, Extent]

    @classmethod
    def of_file(cls, data: bytes) -> "AudioStatistics":
        with _open_sound(data) as sound:
            lengths = {sound.samplerate: Extent.of([sound.frames])}
            return cls(Counter([sound.samplerate]), Counter([sound.channels]), lengths)

    @classmethod
    def from_json(cls, document: Any) -> "AudioStatistics":
        try:
            rates = Counter({rate: files for rate, files, _ in document["rates"]})
            lengths = {rate: Extent.from_json(extent) for rate, _, extent in document["rates"]}
            channels = Counter(dict(document["channels"]))
        except (TypeError, LookupError):
            raise ValueError("the statistics of audio are missing or malformed") from None
        numbers = [*rates, *rates.values(), *channels, *channels.values()]
        if not rates or not channels or not all(type(number) is int and number > 0 for number in numbers):
            raise ValueError("the rates or channels of audio are impossible")
        return cls(rates, channels, lengths)

    def to_json(self) -> dict[str, Any]:
        return {
            "rates": [[rate, files, list(self.lengths[rate])] for rate, files in sorted(self.rates.items())],
            "channels": sorted(map(list, self.channels.items())),
        }

    def merge(self, other: "AudioStatistics") -> "AudioStatistics":
        lengths = dict(self.lengths)
        for rate, extent in other.lengths.items():
            lengths[rate] = extent.joined(lengths.get(rate, extent))
        return AudioStatistics(self.rates + other.rates, self.channels + other.channels, lengths)

    def lengths_at(self, new_rate: int) -> Extent:
        """Return the range of the lengths once all files have one rate."""
        return Extent.of(
            _length_at(frames, rate, new_rate) for rate, extent in self.lengths.items() for frames in extent
        )

    def of_one_file(self) -> "AudioStatistics":
        rate = min(self.rates)
        lengths = {rate: Extent.of([self.lengths[rate].least])}
        return replace(self, rates=Counter([rate]), channels=Counter([min(self.channels)]), lengths=lengths)

    def decoded_bytes(self) -> int:
        return _SAMPLE_BYTES * max(self.channels) * max(extent.greatest for extent in self.lengths.values())

    def describe(self) -> dict[str, str]:
        seconds = [frames / rate for rate, extent in self.lengths.items() for frames in extent]
        durations = dict.fromkeys(f"{length:,.3g}" for length in (min(seconds), max(seconds)))
        return {
            "length": f"{' to '.join(durations)} s",
            "rates": ", ".join(f"{rate:,} Hz ({files:,})" for rate, files in self.rates.most_common()),
            "channels": ", ".join(
                f"{counted(count, 'channel')} ({files:,})" for count, files in self.channels.most_common()
            ),
        }

    def suggested_options(self) -> dict[str, Any]:
        [(commonest_rate, _)] = self.rates.most_common(1)
        options: dict[str, Any] = {}
        if len(self.rates) > 1:
            options["sample_rate"] = commonest_rate
        if len(self.channels) > 1:
            options["channels"] = 1
        if not self.lengths_at(commonest_rate).size:
            options["pad"] = True
        return options


class _AudioDecoder(MediaDecoder):
    """Decodes sounds to float32 samples from -1 to 1, at one rate."""

    dtype = "float32"

    def __init__(self, name: str, statistics: AudioStatistics, options: DecodeOptions) -> None:
        rates = sorted(statistics.rates)
        if options.sample_rate is None and len(rates) > 1:
            raise UsageError(
                f"The sounds of {quoted(name)} differ in their sample rates, from {rates[0]:,} to {rates[-1]:,} Hz.",
                f"Choose one, as with sample_rate={rates[0]}.",
            )
        if options.channels != 1 and len(statistics.channels) > 1:
            raise UsageError(
                f"The sounds of {quoted(name)} have from {min(statistics.channels)} to {max(statistics.channels)} channels.",
                "Mix them down with channels=1.",
            )
        self._rate = options.sample_rate or rates[0]
        self._soxr = require("soxr", "audio", "sample_rate=") if rates != [self._rate] else None
        self.channels = 1 if options.channels == 1 else min(statistics.channels)
        self.extents = (statistics.lengths_at(self._rate),)
        if self.extents[0].greatest > _MOST_SAMPLES:
            raise UsageError(f"At sample_rate={self._rate} a sound would pass the limit of {_MOST_SAMPLES:,} samples.")

    def open(self, data: bytes) -> OpenedMedia:
        with _open_sound(data) as sound:
            has_other_channels = self.channels not in (1, sound.channels)
            if has_other_channels or (sound.samplerate != self._rate and not self._soxr):
                raise BadMedia("is not as the manifest says")
            length = _length_at(sound.frames, sound.samplerate, self._rate)
        return OpenedMedia((length,), partial(self._decode_into, data))

    def _decode_into(self, data: bytes, axes: list[Axis], out: np.ndarray) -> None:
        [axis] = axes
        with _open_sound(data) as sound:
            rate = sound.samplerate
            if rate == self._rate and sound.format in _FORMATS_THAT_SEEK_EXACTLY:  # Only a crop's window is decoded.
                start = min(max(0, int(axis.low)), axis.size - 1)
                frames = max(0, min(axis.size, int(np.ceil(axis.high))) - start)
                sound.seek(start)
                axis = axis._replace(low=axis.low - start, high=axis.high - start)
            else:
                frames = sound.frames
            samples = sound.read(frames, "float32", always_2d=True)
        if samples.shape[1] != self.channels:
            samples = samples.mean(axis=1, keepdims=True)
        if self._soxr and rate != self._rate:
            samples = self._soxr.resample(samples, rate, self._rate)
        # If the resampler gives a sample more or less than was planned, the window cuts or pads it.
        resample(samples, one_row([axis._replace(size=len(samples))]), out, blends=True)


class AudioType(MediaType):
    """Sounds in WAV, FLAC, Ogg or MP3 files."""

    name = "audio"
    noun = "a sound"
    plural = "sounds"
    format = "audio"
    decoded_noun = "samples"
    extensions = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3")
    decode_options = ("sample_rate", "channels")
    unused_options_hint = f"Bytes are decoded only if they were converted with {option('audio')}."

    def require_libraries(self) -> None:
        _soundfile()

    def recognises(self, data: bytes) -> bool:
        return data.startswith(_SIGNATURES) or (data[:4] == b"RIFF" and data[8:12] == b"WAVE")

    def check(self, data: bytes) -> None:
        with _open_sound(data) as sound:
            if _says_it_is_cut(sound):
                raise BadMedia("is cut short")
            if not 0 < sound.frames * sound.channels <= _MOST_SAMPLES:
                raise BadMedia(f"has no samples, or more than the limit of {_MOST_SAMPLES:,}")
            frames = 0
            while len(block := sound.read(min(_FRAMES_PER_BLOCK, sound.frames - frames), "float32")):
                if not np.isfinite(block).all():
                    raise BadMedia("has samples that are NaN or infinite")
                frames += len(block)
            if frames < sound.frames:
                raise BadMedia(f"is cut short: it has {frames:,} of its {sound.frames:,} samples")

    def measure(self, files: Iterable[bytes], *, are_masks: bool = False) -> AudioStatistics:
        statistics, *others = map(AudioStatistics.of_file, files)
        for other in others:
            statistics = statistics.merge(other)
        return statistics

    def read_statistics(self, document: Any) -> AudioStatistics:
        return AudioStatistics.from_json(document)

    def decoder(
        self, name: str, statistics: AudioStatistics, options: DecodeOptions, mask: MaskRole | None
    ) -> MediaDecoder:
        return _AudioDecoder(name, statistics, options)

    def describe(self, data: bytes) -> str:
        with _open_sound(data) as sound:
            return f"{sound.format}, {sound.frames / sound.samplerate:,.3g} s, {sound.samplerate:,} Hz"

    def preview(self, data: bytes, *, is_mask: bool) -> Waveform:
        with _open_sound(data) as sound:
            return Waveform(sound.read(sound.frames, "float32", always_2d=True), sound.frames / sound.samplerate)
