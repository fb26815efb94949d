uint32 lesson
uint32 number   # within that lesson
string picture  # its name, for get_picture
LabelledBox[] boxes
string dropped  # why it is not used; empty if it is
