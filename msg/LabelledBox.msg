string label
float64[4] xyxy  # its top left and bottom right corners, in pixels
