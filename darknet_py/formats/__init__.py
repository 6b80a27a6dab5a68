"""Text and bytes to typed values, and back."""
