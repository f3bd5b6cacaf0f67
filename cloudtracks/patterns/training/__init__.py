"""Train pattern models: the networks, their runs, ensembles, distillation and the report."""
