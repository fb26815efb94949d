cmake_minimum_required(VERSION 3.20)
project(fewshot_detection_ros)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(sensor_msgs REQUIRED)
find_package(vision_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  action/Demonstrate.action
  msg/Change.msg msg/LabelledBox.msg msg/LearnerStatus.msg msg/LessonFeedback.msg msg/Model.msg
  msg/ObjectSummary.msg msg/Sighting.msg msg/TaughtFrame.msg msg/TaughtLesson.msg
  msg/TaughtObject.msg
  srv/Correct.srv srv/Detect.srv srv/DropSighting.srv srv/Edit.srv srv/Forget.srv srv/GetPicture.srv
  srv/GetSighting.srv srv/Instruct.srv srv/ListChanges.srv srv/ListFrames.srv srv/ListLessons.srv
  srv/ListObjects.srv srv/ListSightings.srv srv/Locate.srv srv/NameBox.srv srv/Overview.srv
  srv/Pack.srv srv/Pick.srv srv/Rebox.srv srv/Remove.srv srv/Rename.srv srv/Show.srv srv/Teach.srv
  srv/UndoChange.srv
  DEPENDENCIES sensor_msgs vision_msgs)

install(DIRECTORY config examples launch DESTINATION share/${PROJECT_NAME}
  PATTERN __pycache__ EXCLUDE)

# The networks' 8-bit kernels. Python loads the best that the processor runs, or uses ONNX Runtime.
find_package(OpenMP COMPONENTS C)
function(install_kernels name)
  add_library(_kernels_${name} MODULE ${PROJECT_NAME}/perception/networks/x86/kernels.c)
  set_target_properties(_kernels_${name} PROPERTIES PREFIX "")
  target_compile_options(_kernels_${name} PRIVATE -O3 -fno-math-errno -mavx2 -mfma ${ARGN})
  target_link_libraries(_kernels_${name} PRIVATE OpenMP::OpenMP_C)
  install(TARGETS _kernels_${name} DESTINATION ${PYTHON_INSTALL_DIR}/${PROJECT_NAME})
endfunction()
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND OpenMP_C_FOUND)
  install_kernels(avx2)
  install_kernels(avx512 -mavx512bw -mavx512vnni)
endif()

# The executables keep to the Python that built them, so a venv need not be active to run them.
if(NOT PYTHON_FOLDER)
  cmake_path(GET Python3_EXECUTABLE PARENT_PATH PYTHON_FOLDER)
endif()
function(install_executable name module destination)
  configure_file(scripts/executable.in executables/${name} @ONLY
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  install(PROGRAMS ${PROJECT_BINARY_DIR}/executables/${name} DESTINATION ${destination})
endfunction()

foreach(node console detector learner pipeline replay stereo_box)
  install_executable(${node} nodes.${node} lib/${PROJECT_NAME})
endforeach()
install_executable(fewshot cli bin)

ament_export_dependencies(rosidl_default_runtime)
ament_package()

# rosidl has called ament_python_install_package(${PROJECT_NAME}), which most releases allow only
# once, so the hand-written modules go beside the generated ones by hand. This comes last because
# newer releases install those in ament_package(), with an empty __init__.py that would replace ours.
install(DIRECTORY ${PROJECT_NAME}/ DESTINATION ${PYTHON_INSTALL_DIR}/${PROJECT_NAME}
  PATTERN __pycache__ EXCLUDE)
