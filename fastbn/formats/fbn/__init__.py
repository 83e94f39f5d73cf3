"""The native .fbn format."""
