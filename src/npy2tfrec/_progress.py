"""The progress bar, for the command line and for `progress=True`."""

from collections.abc import Callable
from typing import Any

#: Told what is being done, and how many more bytes of it are behind us. No name ends the current bar.
Progress = Callable[[str, float], None]


class ProgressBar:
    """Bytes, rate and time left, for one phase at a time. In a notebook it is a widget."""

    def __init__(self, shown: bool) -> None:
        self._shown, self._phase = shown, ""
        self._bar: Any = None
        #: The size of the phases to come. None if it is not known, as of a stream.
        self.total_bytes: int | None = None

    def __call__(self, phase: str, size_bytes: float) -> None:
        if phase != self._phase:
            self.close()
            self._phase = phase
            if phase and self._shown:
                from tqdm.auto import tqdm

                self._bar = tqdm(
                    desc=phase, total=self.total_bytes, unit="B", unit_scale=True, unit_divisor=1024, leave=False
                )
        if self._bar is not None:
            left = size_bytes if self._bar.total is None else self._bar.total - self._bar.n
            self._bar.update(int(min(size_bytes, left)))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar, self._phase = None, ""
