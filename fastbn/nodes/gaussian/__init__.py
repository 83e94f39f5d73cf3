"""Linear and conditional Gaussian nodes."""
