paper: "YouTube-GDD: A challenging gun detection dataset with rich contextual information"
split: {method: folds}

baselines:
  - &each
    name: scratch
    model: yolov5s
    pretrained: false
    without: [person]
    imgsz: 640
    epochs: 300
    batch: 16
    suite: none
    options: {optimizer: SGD, lr0: 0.01, momentum: 0.937, weight_decay: 0.0005, warmup_epochs: 3, patience: 0}
  - {<<: *each, name: scratch with person, without: []}
  - {<<: *each, name: transfer, pretrained: true}
  - {<<: *each, name: transfer with person, pretrained: true, without: []}

tables:
  - title: Folds
    of: folds
    note: In the paper's Table I, fold 7 is nearest to the whole, at 0.0017, and fold 3 is next, at 0.0070.
  - {title: Transfer learning and person boxes, by_class: true, columns: [ap50, ap]}
  - title: Gain and cost
    columns: [model, pretrained, gain, over, parameters, gflops]
    note: A gain is measured on the classes that both models know.

figures:
  - {baseline: scratch, class: gun, columns: &scores [ap50, ap], values: [0.677, 0.410]}
  - {baseline: scratch with person, class: gun, columns: *scores, values: [0.679, 0.413]}
  - {baseline: scratch with person, class: person, columns: *scores, values: [0.903, 0.750]}
  - {baseline: transfer, class: gun, columns: *scores, values: [0.750, 0.520]}
  - {baseline: transfer with person, class: gun, columns: *scores, values: [0.773, 0.521]}
  - {baseline: transfer with person, class: person, columns: *scores, values: [0.924, 0.812]}
  - {baseline: scratch, columns: [parameters, gflops], values: [7010000, 15.80]}
  - {baseline: scratch with person, columns: &cost [gain, parameters, gflops], values: [0.002, 7020000, 15.81]}
  - {baseline: transfer, columns: *cost, values: [0.073, 7010000, 15.80]}
  - {baseline: transfer with person, columns: *cost, values: [0.096, 7020000, 15.81]}

deviations:
  - Ultralytics' yolov5s is the anchor-free YOLOv5u, which is larger than the paper's YOLOv5 6.0.
  - Val is the fold that the paper's rule picks. On the paper's own data that is fold 3, though it published fold 6.
  - AP is COCO's, computed from saved predictions, and not the figure that YOLOv5 prints.
