"""Changes to a memory as values, and the one place that applies them."""
