/**:
  ros__parameters:
    threshold: 0.5
