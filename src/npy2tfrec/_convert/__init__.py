"""Making datasets. The entry points are here: `convert`, `Writer`, `index` and the dry run.

`steps` holds the course of a run. It draws on `columns`, `splits`, `inference` and `planning` to decide what is
written where, and on `runners` to read the sources. `indexing` holds the steps of `index`, which writes no shards.
"""
