"""The steps of `index`, which describes another tool's TFRecord files where they lie."""
