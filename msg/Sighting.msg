# A detection that the detector was unsure of.
uint32 id
string label
float64 score
string time          # ISO 8601
float64[4] box_xyxy  # pixels
