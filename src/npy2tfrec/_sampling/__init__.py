"""Which rows make an item, which items a rank gets, and in what order."""
