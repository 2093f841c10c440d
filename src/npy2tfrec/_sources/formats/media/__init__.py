"""Images as sources: class folders, annotations, and columns of paths or bytes. All of them pass through `checks/`."""
