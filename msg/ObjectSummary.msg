string label
uint32 frames
TaughtFrame cover       # one good view, with this object's boxes alone
string[] confused_with
