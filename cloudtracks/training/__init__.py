"""Training and scoring of models. `tracks`, `starter` and `patterns.training` share its runs and its loop."""
