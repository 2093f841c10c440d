"""What a conversion reads. `source.py` has the contract, and `opening` turns the user's arguments into one source."""
