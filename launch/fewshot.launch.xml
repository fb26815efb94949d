<launch>
  <include file="$(find-pkg-share fewshot_detection_ros)/launch/arguments.launch.py"/>

  <!-- The group keeps these defaults from whatever is launched next. -->
  <group>
    <arg name="namespace" default="" description="Gives a robot its own topics and services."/>
    <arg name="image" default="image" description="The rectified colour (or left) image."/>
    <arg name="camera_info" default="camera_info" description="The calibration of that image."/>
    <arg name="depth" default="depth" description="Depth, at best aligned with that image."/>
    <arg name="depth_camera_info" default="depth/camera_info"
         description="For depth that is not aligned, if its calibration does not lie beside it."/>
    <arg name="disparity" default="disparity" description="For source:=disparity."/>
    <arg name="right_image" default="right/image" description="For source:=stereo."/>
    <arg name="right_camera_info" default="right/camera_info" description="For source:=stereo."/>
    <arg name="source" default="depth"
         description="Where distance comes from: depth, disparity or stereo; colour does without."/>
    <arg name="memory" default=""
         description="The folder that keeps what was taught; ~/.ros/NAMESPACE/fewshot_memory if empty."/>
    <arg name="keep_lessons" default="true" description="If false, lessons go to a copy of the memory."/>
    <arg name="console" default="false" description="Serve the browser console."/>
    <arg name="console_host" default="127.0.0.1"
         description="Its address; any but loopback needs the token that it prints."/>
    <arg name="console_port" default="8731" description="Its port."/>
    <arg name="use_sim_time" default="false" description="Take the time from /clock."/>
    <arg name="params_file" default=""
         description="Further parameters, as in config/fewshot.yaml. They override the arguments above."/>

    <!-- No name is given: the process holds three nodes, stereo_box, learner and detector. -->
    <node pkg="fewshot_detection_ros" exec="pipeline" namespace="$(var namespace)" output="screen">
      <param name="source" value="$(var source)"/>
      <param name="memory" value="$(var fewshot_memory)" type="str"/>
      <param name="keep_lessons" value="$(var keep_lessons)"/>
      <param name="use_sim_time" value="$(var use_sim_time)"/>
      <param from="$(var fewshot_params_file)"/>
      <remap from="image" to="$(var image)"/>
      <remap from="camera_info" to="$(var camera_info)"/>
      <remap from="depth" to="$(var depth)"/>
      <remap from="depth/camera_info" to="$(var depth_camera_info)"/>
      <remap from="disparity" to="$(var disparity)"/>
      <remap from="right/image" to="$(var right_image)"/>
      <remap from="right/camera_info" to="$(var right_camera_info)"/>
    </node>

    <node if="$(var console)" pkg="fewshot_detection_ros" exec="console"
          namespace="$(var namespace)" output="screen">
      <param name="host" value="$(var console_host)" type="str"/>
      <param name="port" value="$(var console_port)"/>
      <param name="use_sim_time" value="$(var use_sim_time)"/>
      <param from="$(var fewshot_params_file)"/>
      <remap from="image" to="$(var image)"/>
    </node>
  </group>
</launch>
