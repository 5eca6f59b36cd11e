paper: Detection and Classification of Different Weapon Types Using Deep Learning
split: {ratios: [60, 20, 20]}

baselines:
  - &each {model: vgg-like, imgsz: 144, epochs: 30, batch: 32, suite: none}
  - {<<: *each, model: vgg16}
  - {<<: *each, model: resnet50}
  - {<<: *each, model: resnet101}
  - {<<: *each, name: detector, background: true}

tables:
  - title: Classifiers
    baselines: [vgg-like, vgg16, resnet50, resnet101]
    columns: [model, accuracy, sensitivity, specificity, loss, parameters, training_s, latency_ms]
  - {title: With selective search, baselines: [detector], by_class: true, columns: [ap50, ap, latency_ms]}

figures:
  - {baseline: vgg-like, columns: &scores [accuracy, sensitivity, specificity, loss], values: [0.9840, 0.9289, 0.9928, 0.052]}
  - {baseline: vgg-like, columns: parameters, values: [337671]}
  - {baseline: vgg16, columns: *scores, values: [0.8975, 0.8971, 0.9884, 0.638]}
  - {baseline: resnet50, columns: *scores, values: [0.9370, 0.7648, 0.9655, 0.279]}
  - {baseline: resnet101, columns: *scores, values: [0.8333, 0.4105, 0.9044, 1.615]}
  - {baseline: detector, columns: [ap50, latency_ms], values: [0.873, 3000]}
  - {baseline: detector, class: assault rifle, columns: ap50, values: [0.917]}
  - {baseline: detector, class: bazooka, columns: ap50, values: [0.875]}
  - {baseline: detector, class: grenade, columns: ap50, values: [0.892]}
  - {baseline: detector, class: hunting rifle, columns: ap50, values: [0.908]}
  - {baseline: detector, class: knife, columns: ap50, values: [0.825]}
  - {baseline: detector, class: pistol, columns: ap50, values: [0.883]}
  - {baseline: detector, class: revolver, columns: ap50, values: [0.808]}

deviations:
  - The net is in PyTorch. Its padding and channel counts are those that give the paper's 337,671 parameters for seven classes.
  - The VGGs train with batch normalisation, which is folded into their convolutions before they are saved.
  - The paper names no learning rate and no augmentation. Ours warms up and then falls, and train samples are mirrored, turned and moved.
  - The paper's images were cleaned of their backgrounds by hand. Our crops keep theirs, with a margin, and are padded to a square.
  - The split keeps related images together, and the epoch that does best on val is kept.
  - Sensitivity and specificity are means over the classes. The paper does not define its own.
  - VGG-16 and the ResNets are torchvision's, with grey repeated in three channels.
  - The paper's detector keeps one region an image. Ours has a background class, trains on proposals, and is scored on every box.
  - Selective search makes one pass, on scikit-image's segmentation.
