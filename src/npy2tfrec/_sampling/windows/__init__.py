"""`window=`: finding the stretches of consecutive rows that a model may see together."""
