"""The browser console. `Console` is what the page can ask for, and a `Robot` carries it out."""
