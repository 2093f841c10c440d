"""Opening what discovery found, and joining it all into one source."""
