"""What the training runs say about the search and the parameters."""
