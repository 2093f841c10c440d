"""TFRecord files that other tools wrote."""
