"""`fewshot demo`: a staged stereo camera in front of the real nodes."""
