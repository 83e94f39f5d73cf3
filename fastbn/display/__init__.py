"""Text, HTML, frames and plots."""
