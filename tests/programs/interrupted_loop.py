"""Runs a PyTorch recipe whole, then stopped after some steps and again: python interrupted_loop.py FILE STEPS...

Prints the steps and the parameters of each run that ended, as JSON.
"""

import contextlib
import json
import sys
from pathlib import Path
from unittest import mock

import torch


def train(steps=1000):
    effects = [mock.DEFAULT] * steps + [InterruptedError]
    loss = mock.Mock(wraps=torch.nn.functional.cross_entropy, side_effect=effects)
    with mock.patch("torch.nn.functional.cross_entropy", loss):
        exec(Path(sys.argv[1]).read_text(), recipe := {"__name__": "recipe"})
    return {"steps": loss.call_count} | {name: value.tolist() for name, value in recipe["model"].state_dict().items()}


if __name__ == "__main__":
    unbroken = train()
    Path("checkpoint.pt").unlink()
    for steps in sys.argv[2:]:
        with contextlib.suppress(InterruptedError):
            train(int(steps))
    print(json.dumps([unbroken, train()]))
