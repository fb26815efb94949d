"""Measures accuracy and speed, and writes the report that shows them."""
