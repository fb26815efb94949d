"""The browser console. `Actions` is what the page can ask for, and a `Robot` carries it out."""
