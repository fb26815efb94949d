# Every parameter, at its default. Copy this file, and launch with params_file:=your_copy.yaml.
# `/**` reaches every node, in any namespace; each takes the parameters that it knows.
/**:
  ros__parameters:
    # detector
    threshold: 0.5            # the lowest score reported; `ros2 param set` changes it live
    object_thresholds: ""     # for single objects, such as "mug=0.7, red can=0.3"; live too
    keep_doubtful: 0          # so many doubtful sightings are kept, as pictures, for review; live too
    tracking: true            # false answers only the frames that the networks have time for
    target_frame: ""          # a TF frame for all that is in 3D, such as base_link
    more_cameras: ""          # "rear" adds /rear/detector, which reads /rear/image
    mask_network: facebook/sam2.1-hiera-tiny  # loaded when masks, object_points or locate want it

    # learner
    wake_word: ""             # if set, spoken commands must begin with it
    # keep_lessons: true      # false works on a copy of the memory; also a launch argument
    head: auto                # falkon or reweighting; auto keeps the memory's own
    # The memory keeps these too. One that is set here overrides it, even at its default.
    # negatives: mini_bootstrap  # FALKON: or full_bootstrap, or random
    # centres: 800            # FALKON: more is slower, and may help with many objects
    # hold_out: false         # FALKON: choose the kernel's width and the ridge on held-out views
    # base_weights: ""        # reweighting: a file from `fewshot train-base`, not the shipped one
    # calibration: ""         # a folder from `fewshot calibrate`, not the shipped one

    # stereo_box and learner
    min_distance: 0.1         # metres; raise it if the robot sees its own body
    max_distance: 2.0         # metres; anything farther is not being shown

    # learner and detector, which must name the same networks
    # memory: ~/.ros/fewshot_memory  # also a launch argument, which this would override
    device: auto              # cuda where there is one, else cpu
    precision: auto           # int8 on a CPU, fp16 on a GPU; or fp32
    region_network: google/owlvit-base-patch32
    detail_network: facebook/dinov2-small

    # console
    # host: 127.0.0.1         # any other needs the printed token; also the argument console_host
    # port: 8731              # also the argument console_port
    certificate: ""           # a PEM file with its key, for HTTPS, which a phone's microphone needs
    speech_network: openai/whisper-base  # loaded when someone first speaks

    # all of them
    # source: depth           # or disparity, stereo or colour; also a launch argument
    image_transport: raw      # compressed reads <image>/compressed, and zstd <image>/zstd
    depth_transport: raw      # or compressedDepth, or zstd
    autostart: true           # false leaves the nodes unconfigured, for a lifecycle manager
    # qos_overrides:
    #   /camera/color/image_raw:        # the topic's full name, after remapping
    #     subscription:
    #       reliability: best_effort    # suits a camera on the far side of Wi-Fi
