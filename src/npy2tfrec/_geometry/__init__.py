"""Crops, resizes and flips: which part of each row is seen, and making the values and the boxes of that part."""
