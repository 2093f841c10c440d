"""Preprocessing after training: the `Preprocessor`, its saved file, and the rows that it is given in production."""
