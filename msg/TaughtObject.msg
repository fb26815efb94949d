string label
uint32 frames
