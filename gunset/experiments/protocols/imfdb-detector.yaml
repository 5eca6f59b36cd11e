paper: Firearm Detection using Convolutional Neural Networks
split: {method: random, ratios: [90, 10]}

baselines:
  - &each
    name: positives only
    model: yolov3-tiny
    negatives: false
    imgsz: 416
    epochs: 140
    batch: 64
    suite: none
    options: {optimizer: SGD, lr0: 0.0001, momentum: 0.9, weight_decay: 0.0005, patience: 0}
  - {<<: *each, name: with negatives, negatives: true}

tables:
  - {title: Split, of: split, note: "The paper trains on 5,916 images and tests on 669, of which 223 are negatives."}
  - {title: Anchors, of: anchors}
  - title: Does an image hold a firearm?
    columns: [picture_tp, picture_fp, picture_fn, picture_tn, sensitivity, specificity, accuracy, auc]
  - {title: Boxes, by_class: true, columns: [voc_ap, ap50]}
  - {title: What negatives add, columns: [gain, over]}

figures:
  - baseline: with negatives
    columns: [picture_tp, picture_fp, picture_fn, picture_tn, sensitivity, specificity, accuracy, voc_ap]
    values: [427, 6, 19, 217, 0.9574, 0.9731, 0.9626, 0.7072]

deviations:
  - Ultralytics has no YOLOv2. Its nearest is yolov3-tiny, whose head uses no anchors, so they are only reported.
  - The random split moves whole groups, so that stills of one film cannot lie on both sides.
  - The paper has no val. A tenth of train chooses the checkpoint.
  - The protocol gives both models 140 epochs, which is what the paper's 13,000 steps come to. The paper's first model had 6,000 steps.
  - The negatives are the dataset's own. The paper searched for what its first model took for guns.
  - An image counts as holding a firearm when a box of any class scores 0.5 or more. The paper names no threshold.
  - The paper's rates are worked out from its counts; it prints them cut short, as 95.73% and 97.30%.
