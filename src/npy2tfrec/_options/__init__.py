"""The options of the public functions, and the checks of their values."""
