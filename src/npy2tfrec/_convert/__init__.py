"""Making datasets. The entry points are here: `convert`, `Writer`, `index` and the dry run.

A *run* is one conversion or one append. Its *base*, if it has one, is the dataset that it appends to (`append=True`)
or whose schema it takes (`like=`).

`steps` holds the course of a run. It uses `columns`, `splits`, `inference` and `planning` to decide what is
written where, and `runners` to read the sources. `indexing` holds the steps of `index`, which writes no shards.
"""
