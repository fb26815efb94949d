# What the learner is doing, for a screen or a voice. Published whenever it changes.
string IDLE=idle
string WATCHING=watching
string TRAINING=training

string state
string label      # of the lesson under way
uint32 collected  # frames so far
uint32 wanted
bool success      # when idle: how the last request or command ended
string message
uint32 model_version
