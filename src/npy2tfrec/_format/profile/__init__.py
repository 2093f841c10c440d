"""What a model needs to know of a dataset: its classes, categories and scaling. Nothing here needs its files."""
