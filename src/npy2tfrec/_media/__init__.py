"""Files that are stored as their bytes and decoded when they are loaded. `media_type.py` has the contract."""
