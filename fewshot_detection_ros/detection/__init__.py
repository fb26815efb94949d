"""From one picture and a model to scored boxes."""
