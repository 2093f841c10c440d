"""The progress bar, for the command line and for `progress=True`."""

from collections.abc import Callable
from typing import Any

#: A callback that takes the name of the current phase, and how many more bytes of it are done.
#: An empty name ends the current bar.
Progress = Callable[[str, float], None]


class ProgressBar:
    """A `Progress` that shows bytes, rate and time left, for one phase at a time. In a notebook it is a widget."""

    def __init__(self, shown: bool) -> None:
        self._is_shown = shown
        self._phase = ""
        self._bar: Any = None
        #: The size of the phases to come. It is None if that is not known, as for a stream.
        self.total_bytes: int | None = None

    def __call__(self, phase: str, size_bytes: float) -> None:
        if phase != self._phase:
            self._start(phase)
        if self._bar is None:
            return
        if self._bar.total is not None:
            left_bytes = self._bar.total - self._bar.n
            size_bytes = min(size_bytes, left_bytes)
        self._bar.update(int(size_bytes))

    def _start(self, phase: str) -> None:
        """Replace the current bar with one for another phase."""
        self.close()
        self._phase = phase
        if not phase or not self._is_shown:
            return
        from tqdm.auto import tqdm

        self._bar = tqdm(desc=phase, total=self.total_bytes, unit="B", unit_scale=True, unit_divisor=1024, leave=False)

    def close(self) -> None:
        """Remove the current bar, if there is one."""
        if self._bar is not None:
            self._bar.close()
        self._bar = None
        self._phase = ""
