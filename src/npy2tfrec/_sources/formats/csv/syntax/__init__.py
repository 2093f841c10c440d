"""Where the quotes, rows and fields of some CSV bytes are. Nothing here knows what a cell means."""
