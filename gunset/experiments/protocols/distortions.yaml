paper: On the influence of artificially distorted images in firearm detection performance using deep learning
split: {ratios: [70, 15, 15]}

baselines:
  - &each
    name: medium
    model: yolov5m
    imgsz: 416
    epochs: 100
    batch: 32
    equalise: true
    letterbox: true
    augment: true
    options: {optimizer: SGD, patience: 0}
  - {<<: *each, name: small, model: yolov5s}

tables:
  - {title: Split, of: split, note: "The paper has 4,132, 898 and 892 images."}
  - title: Clean images
    by_class: true
    columns: [precision, recall, f1, mean_precision, mean_recall, mean_f1, ap50, ap]
    note: For all classes, precision, recall and F1 pool the boxes. The paper's overall figures are means of its classes.
  - &classes {title: Impulse noise by class, baselines: medium, conditions: [clean, salt-and-pepper], by_class: true, columns: [precision, recall, f1]}
  - &whole {title: Impulse noise, baselines: medium, conditions: [clean, salt-and-pepper], columns: [tp, fp, fn, mean_precision, mean_recall, mean_f1, ap50]}
  - {<<: *classes, title: Occlusion by class, conditions: [clean, cutout]}
  - {<<: *whole, title: Occlusion, conditions: [clean, cutout]}
  - {<<: *classes, title: Blur by class, conditions: [clean, blur]}
  - {<<: *whole, title: Blur, conditions: [clean, blur]}
  - {<<: *classes, title: Darkening by class, conditions: [clean, gamma]}
  - {<<: *whole, title: Darkening, conditions: [clean, gamma]}
  - {<<: *classes, title: Shrinking by class, conditions: [clean, shrink]}
  - {<<: *whole, title: Shrinking, conditions: [clean, shrink]}
  - {<<: *classes, title: Another dataset by class, of: other dataset, conditions: [clean, shrink]}
  - {<<: *whole, title: Another dataset, of: other dataset, conditions: [clean, shrink]}
  - {title: The worst of each kind, conditions: worst, columns: [mean_f1_drop, ap50_drop]}

figures:
  - {baseline: medium, class: handgun, columns: &scores [precision, recall, f1, ap50, ap], values: [0.917, 0.741, 0.820, 0.842, 0.577]}
  - {baseline: medium, class: long gun, columns: *scores, values: [0.994, 0.922, 0.957, 0.959, 0.883]}
  - {baseline: medium, columns: &means [mean_precision, mean_recall, mean_f1, ap50, ap], values: [0.955, 0.832, 0.890, 0.900, 0.730]}
  - {baseline: small, class: handgun, columns: *scores, values: [0.870, 0.716, 0.785, 0.816, 0.552]}
  - {baseline: small, class: long gun, columns: *scores, values: [0.973, 0.928, 0.949, 0.961, 0.839]}
  - {baseline: small, columns: *means, values: [0.921, 0.822, 0.870, 0.889, 0.695]}
  - {baseline: medium, columns: [tp, fp, fn], values: [848, 73, 176]}
  - {baseline: medium, condition: salt-and-pepper-0.01, class: handgun, columns: &rates [precision, recall, f1], values: [0.891, 0.408, 0.560]}
  - {baseline: medium, condition: salt-and-pepper-0.01, class: long gun, columns: *rates, values: [0.932, 0.715, 0.810]}
  - {baseline: medium, condition: salt-and-pepper-0.02, class: handgun, columns: *rates, values: [0.902, 0.213, 0.345]}
  - {baseline: medium, condition: salt-and-pepper-0.02, class: long gun, columns: *rates, values: [0.908, 0.570, 0.700]}
  - {baseline: medium, condition: salt-and-pepper-0.05, class: handgun, columns: *rates, values: [0.867, 0.050, 0.095]}
  - {baseline: medium, condition: salt-and-pepper-0.05, class: long gun, columns: *rates, values: [0.888, 0.253, 0.394]}
  - {baseline: medium, condition: salt-and-pepper-0.01, columns: &counts [tp, fp, fn, mean_precision, mean_recall, mean_f1, ap50], values: [576, 56, 448, 0.912, 0.562, 0.680, 0.752]}
  - {baseline: medium, condition: salt-and-pepper-0.02, columns: *counts, values: [401, 42, 623, 0.905, 0.391, 0.520, 0.659]}
  - {baseline: medium, condition: salt-and-pepper-0.05, columns: *counts, values: [157, 22, 867, 0.877, 0.151, 0.240, 0.520]}
  - {baseline: medium, condition: cutout-1x30, class: handgun, columns: *rates, values: [0.733, 0.618, 0.671]}
  - {baseline: medium, condition: cutout-1x30, class: long gun, columns: *rates, values: [0.788, 0.820, 0.804]}
  - {baseline: medium, condition: cutout-2x15, class: handgun, columns: *rates, values: [0.759, 0.667, 0.710]}
  - {baseline: medium, condition: cutout-2x15, class: long gun, columns: *rates, values: [0.832, 0.858, 0.845]}
  - {baseline: medium, condition: cutout-3x10, class: handgun, columns: *rates, values: [0.773, 0.901, 0.832]}
  - {baseline: medium, condition: cutout-3x10, class: long gun, columns: *rates, values: [0.849, 0.901, 0.874]}
  - {baseline: medium, condition: cutout-1x30, columns: *counts, values: [760, 240, 264, 0.760, 0.719, 0.740, 0.728]}
  - {baseline: medium, condition: cutout-2x15, columns: *counts, values: [791, 204, 233, 0.795, 0.763, 0.780, 0.765]}
  - {baseline: medium, condition: cutout-3x10, columns: *counts, values: [827, 193, 197, 0.811, 0.800, 0.800, 0.795]}
  - {baseline: medium, condition: blur-3, class: handgun, columns: *rates, values: [0.901, 0.713, 0.796]}
  - {baseline: medium, condition: blur-3, class: long gun, columns: *rates, values: [0.981, 0.916, 0.947]}
  - {baseline: medium, condition: blur-9, class: handgun, columns: *rates, values: [0.894, 0.661, 0.760]}
  - {baseline: medium, condition: blur-9, class: long gun, columns: *rates, values: [0.974, 0.886, 0.928]}
  - {baseline: medium, condition: blur-13, class: handgun, columns: *rates, values: [0.894, 0.659, 0.759]}
  - {baseline: medium, condition: blur-13, class: long gun, columns: *rates, values: [0.971, 0.871, 0.918]}
  - {baseline: medium, condition: blur-3, columns: *counts, values: [843, 53, 181, 0.941, 0.814, 0.873, 0.890]}
  - {baseline: medium, condition: blur-9, columns: *counts, values: [802, 57, 222, 0.934, 0.774, 0.847, 0.867]}
  - {baseline: medium, condition: blur-13, columns: *counts, values: [792, 58, 232, 0.932, 0.765, 0.840, 0.862]}
  - {baseline: medium, condition: gamma-1.5, class: handgun, columns: *rates, values: [0.912, 0.716, 0.802]}
  - {baseline: medium, condition: gamma-1.5, class: long gun, columns: *rates, values: [0.987, 0.910, 0.947]}
  - {baseline: medium, condition: gamma-3, class: handgun, columns: *rates, values: [0.887, 0.630, 0.737]}
  - {baseline: medium, condition: gamma-3, class: long gun, columns: *rates, values: [0.976, 0.807, 0.883]}
  - {baseline: medium, condition: gamma-5, class: handgun, columns: *rates, values: [0.841, 0.506, 0.632]}
  - {baseline: medium, condition: gamma-5, class: long gun, columns: *rates, values: [0.959, 0.604, 0.741]}
  - {baseline: medium, condition: gamma-1.5, columns: *counts, values: [833, 44, 191, 0.950, 0.813, 0.876, 0.889]}
  - {baseline: medium, condition: gamma-3, columns: *counts, values: [736, 55, 288, 0.931, 0.719, 0.811, 0.837]}
  - {baseline: medium, condition: gamma-5, columns: *counts, values: [568, 63, 456, 0.900, 0.555, 0.687, 0.739]}
  - {baseline: medium, condition: shrink-nearest, class: handgun, columns: *rates, values: [0.893, 0.418, 0.569]}
  - {baseline: medium, condition: shrink-nearest, class: long gun, columns: *rates, values: [0.943, 0.530, 0.679]}
  - {baseline: medium, condition: shrink-bilinear, class: handgun, columns: *rates, values: [0.923, 0.669, 0.776]}
  - {baseline: medium, condition: shrink-bilinear, class: long gun, columns: *rates, values: [0.948, 0.843, 0.892]}
  - {baseline: medium, condition: shrink-bicubic, class: handgun, columns: *rates, values: [0.924, 0.672, 0.778]}
  - {baseline: medium, condition: shrink-bicubic, class: long gun, columns: *rates, values: [0.943, 0.827, 0.881]}
  - {baseline: medium, condition: shrink-lanczos, class: handgun, columns: *rates, values: [0.918, 0.642, 0.756]}
  - {baseline: medium, condition: shrink-lanczos, class: long gun, columns: *rates, values: [0.935, 0.809, 0.867]}
  - {baseline: medium, condition: shrink-nearest, columns: *counts, values: [485, 43, 539, 0.918, 0.474, 0.625, 0.707]}
  - {baseline: medium, condition: shrink-bilinear, columns: *counts, values: [774, 53, 250, 0.936, 0.756, 0.836, 0.859]}
  - {baseline: medium, condition: shrink-bicubic, columns: *counts, values: [768, 55, 256, 0.933, 0.750, 0.832, 0.854]}
  - {baseline: medium, condition: shrink-lanczos, columns: *counts, values: [742, 58, 282, 0.927, 0.725, 0.814, 0.840]}
  - {baseline: medium, of: other dataset, condition: clean, class: handgun, columns: *rates, values: [0.804, 0.759, 0.781]}
  - {baseline: medium, of: other dataset, condition: clean, class: long gun, columns: *rates, values: [1.000, 0.380, 0.551]}
  - {baseline: medium, of: other dataset, condition: shrink-nearest, class: handgun, columns: *rates, values: [0.899, 0.296, 0.445]}
  - {baseline: medium, of: other dataset, condition: shrink-nearest, class: long gun, columns: *rates, values: [0.000, 0.000, 0.000]}
  - {baseline: medium, of: other dataset, condition: shrink-bilinear, class: handgun, columns: *rates, values: [0.863, 0.667, 0.752]}
  - {baseline: medium, of: other dataset, condition: shrink-bilinear, class: long gun, columns: *rates, values: [0.978, 0.400, 0.568]}
  - {baseline: medium, of: other dataset, condition: shrink-bicubic, class: handgun, columns: *rates, values: [0.878, 0.667, 0.758]}
  - {baseline: medium, of: other dataset, condition: shrink-bicubic, class: long gun, columns: *rates, values: [1.000, 0.500, 0.667]}
  - {baseline: medium, of: other dataset, condition: shrink-lanczos, class: handgun, columns: *rates, values: [0.875, 0.648, 0.745]}
  - {baseline: medium, of: other dataset, condition: shrink-lanczos, class: long gun, columns: *rates, values: [1.000, 0.420, 0.592]}
  - {baseline: medium, of: other dataset, condition: clean, columns: *counts, values: [59, 6, 45, 0.902, 0.570, 0.699, 0.765]}
  - {baseline: medium, of: other dataset, condition: shrink-nearest, columns: *counts, values: [15, 19, 89, 0.450, 0.148, 0.223, 0.292]}
  - {baseline: medium, of: other dataset, condition: shrink-bilinear, columns: *counts, values: [55, 5, 49, 0.921, 0.533, 0.675, 0.739]}
  - {baseline: medium, of: other dataset, condition: shrink-bicubic, columns: *counts, values: [61, 4, 43, 0.939, 0.583, 0.719, 0.770]}
  - {baseline: medium, of: other dataset, condition: shrink-lanczos, columns: *counts, values: [56, 4, 48, 0.938, 0.534, 0.681, 0.742]}

deviations:
  - Ultralytics' YOLOv5 is the anchor-free YOLOv5u. The paper gives only ranges for its learning rate, so the default is used.
  - Equalisation is CLAHE on lightness, in place of Roboflow's. It is part of the detector, so it follows a distortion.
  - Augmented copies keep the image's size, so a turn can cut off a corner and shorten a box.
  - A drop is (clean − distorted) / clean, for the paper's figures too. Its Table 17 divides some rows by the distorted score.
  - The paper scores 100 images of its other dataset. We score every one that is unrelated to what was trained on.
