"""Reads data sets, pictures, videos, bags and image messages as frames."""
