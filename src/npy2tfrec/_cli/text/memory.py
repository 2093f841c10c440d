"""What `inspect --batch-size` prints."""

from dataclasses import asdict, dataclass

from ..._wording import sized
from ..terminal import say


@dataclass(frozen=True)
class TensorMemory:
    """The memory that one batch takes as tensors, and that all the rows take."""

    batch_size: int
    batch_bytes: int
    whole_bytes: int

    def to_json(self) -> dict[str, int]:
        return asdict(self)


def say_memory(subject: str, memory: TensorMemory) -> None:
    """Print the memory of a batch beside that of all the rows, which `subject` names."""
    whole = sized(memory.whole_bytes)
    batch = sized(memory.batch_bytes)
    say()
    say(f"As tensors, {subject} takes {whole}; a batch of {memory.batch_size:,} takes {batch}.")
    say("Passing arrays to fit() copies the whole to the device; load() sends batches.")
    say("The model's own memory (weights, activations, optimizer) comes on top.")
