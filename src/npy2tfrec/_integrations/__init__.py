"""Other frameworks: a module each, and the only code that imports them."""
