"""Images as sources: class folders, annotations, and columns of paths or bytes. All pass through `checks.py`."""
