"""Delimited text: CSV, TSV and their relatives.

A file's layout is detected from a sample, and checked. Its rows are then cut into segments, which any thread can parse.
Each package imports only those that are listed below it.

- `checks` refuses a file that looks misread, and notes what is only doubtful.
- `detection` finds the encoding, the dialect and the header, and describes them as a `CsvTable`.
- `reading` cuts the rows of a `CsvTable` into segments, and parses a segment into columns.
- `cells` chooses one format for a column of cells, and reads the column in it.
- `values` knows the ways in which numbers and dates are written.
- `syntax` finds the quotes, rows and fields in some bytes.

`options.py` has what the user said, `table.py` has `CsvTable`, and `source.py` presents the file as a source.
"""
