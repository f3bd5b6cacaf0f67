"""The check of a GPU, before days of training."""
