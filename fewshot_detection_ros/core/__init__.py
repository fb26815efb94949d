"""The small types, arithmetic, settings, limits and errors that all other packages share."""
