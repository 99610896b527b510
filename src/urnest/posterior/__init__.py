"""`Posterior`, `Draws` and their exports, named statistics and forward resampling."""
