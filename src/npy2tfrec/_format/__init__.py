"""The contract on disk: schema, manifest, block index and file names. docs/reference/format.md specifies it."""
