"""Capturing what a teacher says and shows, live or recorded. Nothing here changes a memory."""
