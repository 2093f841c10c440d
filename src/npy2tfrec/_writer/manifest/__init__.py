"""Making the manifest of a finished run."""
