"""`Batches.to_dataloader`: a DataLoader that knows its position, and takes the epoch where trainers set it."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import torch.distributed
from torch.utils.data import DataLoader

from ..._errors import UsageError
from ..._options.allow import Check
from ..._options.load import ReadOptions
from ..._serving.preprocessor import Preprocessor
from ..callers import callers_in, calling_loop, is_called_by
from .dataset import BatchesDataset
from .lightning import LIGHTNING, epoch_to_resume


class EpochSampler:
    """A sampler that passes the epoch on to the dataset, since a loader's sampler is where Lightning sets it."""

    def __init__(self, dataset: BatchesDataset) -> None:
        self._dataset = dataset
        #: How far Lightning's count of epochs is ahead of the data's.
        self._lead = 0

    def set_epoch(self, epoch: int) -> None:
        """Move the data to the epoch that a trainer's count stands for."""
        # Keras and Lightning Fabric count epochs from 0 again in each run, so their calls are ignored. Fabric's call
        # comes from a generator, which tells it from that of Lightning's Trainer.
        if is_called_by("keras") or calling_loop(*LIGHTNING):
            return
        cursor = self._dataset.cursor
        lightning_frames = callers_in(*LIGHTNING)
        if lightning_frames:
            resumed_epoch = epoch_to_resume(cursor, lightning_frames)
            if resumed_epoch is not None:
                self._lead = epoch - resumed_epoch
        cursor.set_epoch(max(0, epoch - self._lead))

    def __iter__(self) -> Iterator[None]:
        """Never end, which is all that the sampler of an IterableDataset has to do."""
        return itertools.repeat(None)


class BatchesLoader(DataLoader):
    """A DataLoader whose position can be saved and loaded, with any number of workers.

    It has the arguments of DataLoader, since trainers make loaders anew from their attributes.
    """

    dataset: BatchesDataset

    def __init__(self, dataset: BatchesDataset, **options: Any) -> None:
        super().__init__(dataset, **options)
        # DataLoader refuses a sampler for an IterableDataset, as an argument and as an attribute.
        object.__setattr__(self, "sampler", EpochSampler(dataset))

    def __len__(self) -> int:
        """Return the length of a whole pass, also after a state was loaded: trainers plan all their epochs by it."""
        return self.dataset.cursor.loader.batches_per_pass

    def __iter__(self) -> Iterator[Any]:
        """Yield the batches of the next pass.

        This is a generator, so that the workers start only at the first batch, after Lightning has set the epoch.
        """
        cursor = self.dataset.cursor
        _check_rows_are_shared_out(cursor.loader.options)
        if self.num_workers:
            workers_pass = cursor.expect()
            yield from workers_pass.counting(super().__iter__())
        else:
            yield from super().__iter__()

    @property
    def preprocessor(self) -> Preprocessor:
        """What makes the inputs and labels of these batches, as NumPy arrays."""
        return self.dataset.cursor.loader.preprocessor

    def set_epoch(self, epoch: int) -> None:
        """Make every pass this epoch, until this is called again. A state loaded for that epoch still holds."""
        self.dataset.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the last batch that this loader handed out, with any number of workers."""
        return self.dataset.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from a position that `state_dict` gave. Later ones are whole epochs."""
        self.dataset.load_state_dict(state)


def process_count() -> int:
    """Return how many processes train together."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_world_size()
    return 1


def _check_rows_are_shared_out(options: ReadOptions) -> None:
    """Refuse to give the same batches to several processes that train together."""
    if process_count() > 1 and options.world_size == 1 and Check.SAME_ROWS not in options.allow:
        raise UsageError(
            f"Each of the {process_count()} processes would get the same batches.",
            "Pass rank= and world_size= to batches(). "
            f"If each process, or only one, is to read all the rows, pass {Check.SAME_ROWS.override}.",
        )
