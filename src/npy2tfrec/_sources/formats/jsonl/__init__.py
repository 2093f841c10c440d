"""JSON Lines. Any row may bring a new key, so a file is read once for its schema before it is converted."""
