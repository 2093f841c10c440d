"""`load` and `parser`: the only code that imports TensorFlow, and only when one of them is called."""
