"""`fewshot demo`: runs the real nodes on a staged stereo camera."""
