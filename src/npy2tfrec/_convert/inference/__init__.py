"""Reading as much of the sources as it takes to know their types, and to count the rows for a split."""
