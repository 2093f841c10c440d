"""PyTorch: the dataset, the DataLoader, and what Accelerate does to them."""
