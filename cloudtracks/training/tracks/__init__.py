"""Train on labelled tracks. `train` starts it, `plan` describes the runs, and `fit` carries one out."""
