# Everything that a detector needs besides the frozen networks.
uint32 version  # rises with every change to the memory; 0 before the first lesson
string[] labels
uint8[] data    # safetensors
