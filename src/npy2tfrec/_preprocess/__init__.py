"""From stored columns to the tensors that a model takes: fill, scale, encode and pad."""
