# One change to the memory, which one undo takes back whole.
uint32 model_version  # the version that it gave, which is its name
string description    # such as: the lesson on "mug"
