"""An example plug-in. After `pip install examples/fasta_plugin`, FASTA files convert like any others."""

from collections.abc import Iterator

import pyarrow as pa

import npy2tfrec

BATCH_BYTES = 4 << 20


class Fasta(npy2tfrec.Source):
    """A line that starts with > names a sequence, and the lines below it spell it out."""

    extensions = (".fasta", ".fa")

    def schema(self) -> pa.Schema:
        return pa.schema([("name", pa.string()), ("sequence", pa.string())])

    def read(self, part: None) -> Iterator[pa.RecordBatch]:
        rows, size_bytes = [], 0
        for name, sequence in self._entries():
            rows.append({"name": name, "sequence": sequence})
            size_bytes += len(name) + len(sequence)
            if size_bytes >= BATCH_BYTES:
                yield pa.RecordBatch.from_pylist(rows, self.schema())
                rows, size_bytes = [], 0
        yield pa.RecordBatch.from_pylist(rows, self.schema())

    def _entries(self) -> Iterator[tuple[str, str]]:
        name, lines = None, list[str]()
        with self.open() as file:  # Unlike open(self.path), this also reads from a bucket.
            for number, raw in enumerate(file, 1):
                line = raw.decode().strip()
                if line.startswith(">"):
                    if name is not None:
                        yield name, "".join(lines)
                    name, lines = line[1:], []
                elif name is None and line:
                    raise npy2tfrec.SourceError(
                        f"{self.path}, line {number}: a sequence has no name.", "Put a line such as >name above it."
                    )
                else:
                    lines.append(line)
        if name is not None:
            yield name, "".join(lines)
