"""Lessons, the memory that keeps them, training and detecting."""
