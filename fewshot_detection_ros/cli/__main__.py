from fewshot_detection_ros.cli import main

raise SystemExit(main())
