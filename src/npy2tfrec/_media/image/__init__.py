"""Images: decoding, resizing and measuring them."""
