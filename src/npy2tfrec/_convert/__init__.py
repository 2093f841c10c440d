"""`convert`: chooses the columns, infers their types, and feeds the sources to a writer on threads or Dask."""
