"""The contract on disk: schema, manifest, block index and file names. docs/format.md specifies it."""
