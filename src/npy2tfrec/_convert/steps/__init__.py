"""The steps that `convert` and `Writer` share, from opening the sources to committing the manifest."""
