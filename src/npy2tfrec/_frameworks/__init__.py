"""TensorFlow, Keras and PyTorch. This is the only package that imports them."""
