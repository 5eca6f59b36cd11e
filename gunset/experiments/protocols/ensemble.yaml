paper: A multi-weapon detection using ensembled learning
split: {ratios: [80, 10, 10]}

baselines:
  - &each {name: small member, model: yolov8s, imgsz: 128, epochs: 150, suite: none, options: {patience: 0}}
  - {<<: *each, name: middle member, model: yolov8l, imgsz: 256, seed: 1}
  - {<<: *each, name: large member, model: yolov8x, imgsz: 512, seed: 2}
  - {<<: *each, name: single v5, model: yolov5s, imgsz: 640}
  - {<<: *each, name: single v8, model: yolov8s, imgsz: 640}

fusion:
  members: [small member, middle member, large member]
  methods: [wbf, nms, soft-nms, nmw]

tables:
  - title: Models and fusions
    columns: [model, imgsz, ap50, ap, iou, giou, gain, over, latency_ms]
    note: A fusion's gain is over the member that was best on val. Its latency is that of its members in turn, plus its own.
  - {title: By class, by_class: true, columns: [ap50, ap, precision, recall, f1]}
  - {title: Fusion settings, baselines: [wbf, nms, soft-nms, nmw], columns: [tuning]}

figures:
  - {baseline: wbf, columns: ap50, values: [0.96]}
  - {baseline: wbf, class: pistol, columns: ap50, values: [0.967]}
  - {baseline: single v5, class: pistol, columns: ap50, values: [0.948]}
  - {baseline: single v7, class: pistol, columns: ap50, values: [0.948]}
  - {baseline: single v8, class: pistol, columns: ap50, values: [0.941]}

deviations:
  - Ultralytics has no YOLOv7, and its YOLOv5 is the anchor-free YOLOv5u.
  - The paper does not give its split, its single models' sizes, or its fusion's weights and thresholds. Ours are 80/10/10, s at 640 px, and chosen on val.
  - The paper discusses NMS, soft-NMS and NMW, but scores only WBF.
  - Its mAP is taken to be AP50.
