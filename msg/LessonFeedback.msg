# What the learner made of one frame of a lesson. teacher_image is the same, drawn.
string label
sensor_msgs/Image image
vision_msgs/BoundingBox2D[] boxes  # round the object; none if it was not found
uint32 collected
uint32 wanted
string hint
