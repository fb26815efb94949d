"""The learner and the detector as the console node sees them: by their topics and services."""
