"""The pieces of output that several commands share."""
