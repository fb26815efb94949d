"""Accuracy and speed, and the report that shows them."""
