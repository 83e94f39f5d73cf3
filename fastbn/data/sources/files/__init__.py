"""Files as sources: listing them, identifying them, and one module for each format."""
