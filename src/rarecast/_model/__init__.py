"""The fitted model, as plain arrays with the kernels that score them."""
