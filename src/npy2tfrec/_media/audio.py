"""Sound as a `MediaType`. soundfile decodes it, and soxr changes its rate."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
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
_FORMATS_THAT_SEEK_EXACTLY = ("WAV", "WAVEX", "RF64", "FLAC")

# The library shortens a WAV, RF64 or Ogg file that is cut, and says so only in its log.
_DATA_SIZES_IN_THE_LOG = re.compile(r"^(?:data|  Riff size) : (\d+) \(should be (\d+)\)", re.MULTILINE)
_CUT_OGG_IN_THE_LOG = re.compile("lacks an end-of-stream|ended unexpectedly|junk after the last page", re.IGNORECASE)
# Some programs put a tag of this size after the last page of an Ogg file.
_LAST_TAG_BYTES = 128
# A program that writes a WAV file to a pipe cannot know its size, and gives about 2 or 4 GiB.
_LEAST_UNKNOWN_SIZE = 0x7FFF_0000

# An MP3 file gives its length only if one of these words is near the start of its first frame.
_MP3_LENGTH_MARKS = (b"Xing", b"Info")
_MP3_LENGTH_MARK_REACH = 64
_ID3_HEADER_BYTES = 10
# No more than a frame and a short tag are left unread in an MP3 file that was decoded to its end.
_MOST_UNREAD_MP3_BYTES = 2048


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


def _says_it_is_cut(sound: Any, data: bytes) -> bool:
    sizes = _DATA_SIZES_IN_THE_LOG.search(sound.extra_info)
    if sizes:
        declared, present = map(int, sizes.groups())
        return present < declared < _LEAST_UNKNOWN_SIZE
    if sound.format != "OGG" or data[-_LAST_TAG_BYTES:].startswith(b"TAG"):
        return False
    return bool(_CUT_OGG_IN_THE_LOG.search(sound.extra_info))


def _length_is_a_guess(sound: Any, data: bytes) -> bool:
    """Whether a file is an MP3 that does not give its length, which the library then guesses from its size."""
    if sound.format != "MP3":
        return False
    start = 0
    if data.startswith(b"ID3"):
        for size_byte in data[6:_ID3_HEADER_BYTES]:  # The size of the tag has 7 bits in each byte.
            start = start << 7 | size_byte
        start += _ID3_HEADER_BYTES
    first_frame = data[start : start + _MP3_LENGTH_MARK_REACH]
    return not any(mark in first_frame for mark in _MP3_LENGTH_MARKS)


def _frames_in(sound: Any, data: bytes) -> int:
    """Return how many samples each channel of a sound has. Finding out may read it to its end."""
    return _count_by_decoding(sound) if _length_is_a_guess(sound, data) else sound.frames


def _count_by_decoding(sound: Any) -> int:
    """Return how many samples of each channel can be decoded. Any that is not finite is refused."""
    # The library seeks after each read, which in the other formats would hide a damaged stretch.
    block_frames = _FRAMES_PER_BLOCK if sound.format in _FORMATS_THAT_SEEK_EXACTLY else sound.frames
    frames = 0
    for start in range(0, sound.frames, block_frames):
        block = sound.read(min(block_frames, sound.frames - start), "float32")
        if not np.isfinite(block).all():
            raise BadMedia("has samples that are NaN or infinite")
        frames += len(block)
    return frames


def _length_at(frames: int, rate: int, new_rate: int) -> int:
    """Return how many samples a sound has at another rate."""
    return max(1, (frames * new_rate + rate // 2) // rate)


def _seconds_text(seconds: float) -> str:
    """Return a duration with three digits, or more if it would otherwise need an exponent."""
    return f"{seconds:.3g}" if seconds < 100 else f"{seconds:,.0f}"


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
            lengths = {sound.samplerate: Extent.of([_frames_in(sound, data)])}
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
        durations = dict.fromkeys([_seconds_text(min(seconds)), _seconds_text(max(seconds))])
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
        channel_counts = sorted(statistics.channels)
        if options.channels != 1 and len(channel_counts) > 1:
            raise UsageError(
                f"The sounds of {quoted(name)} have from {channel_counts[0]} to {channel_counts[-1]} channels.",
                "Mix them down with channels=1.",
            )
        self._rate = options.sample_rate or rates[0]
        self._soxr = None
        if rates != [self._rate]:
            self._soxr = require("soxr", "audio", "sample_rate=")
        self.channels = 1 if options.channels == 1 else channel_counts[0]
        self.extents = (statistics.lengths_at(self._rate),)
        if self.extents[0].greatest > _MOST_SAMPLES:
            raise UsageError(f"At sample_rate={self._rate} a sound would pass the limit of {_MOST_SAMPLES:,} samples.")

    def open(self, data: bytes) -> OpenedMedia:
        with _open_sound(data) as sound:
            has_other_channels = self.channels not in (1, sound.channels)
            has_other_rate = sound.samplerate != self._rate and not self._soxr
            if has_other_channels or has_other_rate:
                raise BadMedia("does not match the manifest")
            length = _length_at(_frames_in(sound, data), sound.samplerate, self._rate)
        return OpenedMedia((length,), partial(self._decode_into, data))

    def _decode_into(self, data: bytes, axes: list[Axis], out: np.ndarray) -> None:
        [axis] = axes
        with _open_sound(data) as sound:
            rate = sound.samplerate
            if rate == self._rate and sound.format in _FORMATS_THAT_SEEK_EXACTLY:  # Only a crop's window is decoded.
                start = min(max(0, int(axis.low)), axis.size - 1)
                stop = min(axis.size, int(np.ceil(axis.high)))
                frames = max(0, stop - start)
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
            if _says_it_is_cut(sound, data):
                raise BadMedia("is cut short")
            if not sound.frames:
                raise BadMedia("has no samples")
            if sound.frames * sound.channels > _MOST_SAMPLES:
                raise BadMedia(f"is damaged, or has more than the limit of {_MOST_SAMPLES:,} samples")
            frames = _count_by_decoding(sound)
            if not _length_is_a_guess(sound, data):
                if frames < sound.frames:
                    raise BadMedia(f"is cut short or damaged: it has {frames:,} of its {sound.frames:,} samples")
            elif not frames:
                raise BadMedia("has no samples")
            elif frames == sound.frames and len(data) - sound.name.tell() > _MOST_UNREAD_MP3_BYTES:
                raise BadMedia("does not give its length, so that its end would be lost; save it as FLAC")

    def length_of(self, data: bytes) -> float:
        try:
            with _open_sound(data) as sound:
                return sound.frames / sound.samplerate
        except BadMedia:  # Decoding reports it, together with its row.
            return 0

    def measure(self, files: Iterable[bytes], *, are_masks: bool = False) -> AudioStatistics:
        return reduce(AudioStatistics.merge, map(AudioStatistics.of_file, files))

    def read_statistics(self, document: Any) -> AudioStatistics:
        return AudioStatistics.from_json(document)

    def decoder(
        self, name: str, statistics: AudioStatistics, options: DecodeOptions, mask: MaskRole | None
    ) -> MediaDecoder:
        return _AudioDecoder(name, statistics, options)

    def describe(self, data: bytes) -> str:
        with _open_sound(data) as sound:
            seconds = _frames_in(sound, data) / sound.samplerate
            return f"{sound.format}, {_seconds_text(seconds)} s, {sound.samplerate:,} Hz"

    def preview(self, data: bytes, *, is_mask: bool) -> Waveform:
        with _open_sound(data) as sound:
            samples = sound.read(sound.frames, "float32", always_2d=True)
            return Waveform(samples, len(samples) / sound.samplerate)
