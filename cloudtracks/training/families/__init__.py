"""What each family of model adds to the shared training run: its network, batches, loss and export."""
