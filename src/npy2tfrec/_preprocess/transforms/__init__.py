"""What happens to whole rows before they become tensors: decoding, crops, flips, and users' functions."""
