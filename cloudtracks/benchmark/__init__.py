"""From labelled images to published bundles: one model with `train`, or the paper's protocol."""
