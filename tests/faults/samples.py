"""A small, sound input for each reader, which uses as many of its format's features as it can."""

import io
import json
import zipfile
from pathlib import Path

import pillow_heif
import polars as pl
from PIL import Image

from gunset.core.images import SUFFIX_OF_FORMAT
from gunset.experiments import protocols

pillow_heif.register_heif_opener()  # To save one.


def _image(kind, orientation=1):
    encoded, exif = io.BytesIO(), Image.Exif()
    exif.update({0x0112: orientation, 0x010F: "Maker", 0x011A: 72.0})
    Image.linear_gradient("L").resize((40, 30)).save(encoded, kind, **({"exif": exif} if orientation > 1 else {}))
    return encoded.getvalue()


def _files(files, pictures="images/train"):
    texts = {name: text if isinstance(text, str) else json.dumps(text) for name, text in files.items()}
    found = {name: text.encode() for name, text in texts.items()}
    if pictures:
        found |= {f"{pictures}/a.jpg": _image("JPEG"), f"{pictures}/b.png": _image("PNG")}
        found |= {"images/val/c.jpg": _image("JPEG", 6)}
    return found


_COCO = {
    "images": [
        {"id": 1, "file_name": "a.jpg", "width": 40, "height": 30},
        {"id": 2, "coco_url": "http://example.org/b.png"},
    ],
    "categories": [{"id": 1, "name": "gun", "supercategory": "arms"}, {"id": 2, "name": "person"}],
    "annotations": [
        {"image_id": 1, "category_id": 1, "bbox": [2, 3, 10, 12], "iscrowd": 0, "score": 0.5},
        {"image_id": 1, "category_id": 2, "segmentation": [[1, 1, 9, 1, 9, 9]]},
        {"image_id": 2, "category_id": 1, "segmentation": {"size": [30, 40], "counts": [35, 5, 25, 5, 1130]}},
        {"image_id": 2, "category_id": 1, "segmentation": {"size": [30, 40], "counts": "S15i00aR1"}},
    ],
}
_VOC = """<annotation><filename>a.jpg</filename><size><width>40</width><height>30</height></size>
<object><name>gun</name><difficult>1</difficult>
<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>9</xmax><ymax>8</ymax></bndbox></object>
<object><name>gun</name><robndbox><cx>9</cx><cy>9</cy><w>4</w><h>5</h><angle>1</angle></robndbox></object>
<object><name>gun</name><polygon><x1>1</x1><y1>2</y1><x2>7</x2><y2>9</y2></polygon></object></annotation>"""
_CVAT = """<annotations><meta><task><labels><label><name>gun</name></label></labels>
<original_size><width>40</width><height>30</height></original_size></task></meta>
<image name="a.jpg" width="40" height="30" subset="train"><tag label="day"/>
<box label="gun" xtl="1" ytl="2" xbr="9" ybr="8" rotation="10"/><polygon label="gun" points="1,2;7,9;3,3"/>
<ellipse label="gun" cx="9" cy="9" rx="3" ry="2"/><mask label="gun" left="1" top="1" width="4" height="4"/></image>
<track label="gun"><box frame="0" outside="0" xtl="1" ytl="2" xbr="9" ybr="8"/></track></annotations>"""
_REGION = {"x": 10, "y": 10, "width": 30, "height": 20, "rotation": 15, "rectanglelabels": ["gun"]}
_SIZE = {"original_width": 40, "original_height": 30}
_RESULTS = [
    {"id": "r", "from_name": "box", "value": _REGION, **_SIZE},
    {"id": "p", "value": {"points": [[1, 2], [50, 60]], "polygonlabels": ["gun"]}},
    {"id": "e", "value": {"x": 50, "y": 50, "radiusX": 9, "radiusY": 9, "ellipselabels": ["gun"]}},
]
_TIMES = dict.fromkeys(("created_at", "updated_at"), "2026-01-02T03:04:05Z")
_ANSWER = {"id": 1, "completed_by": {"id": 1, "email": "a@example.org"}, "lead_time": 2, "result": _RESULTS, **_TIMES}
_TASK = {"id": 1, "data": {"image": "/data/a.jpg", "gunset": "m first", "image_id": "0"}, "annotations": [_ANSWER]}
_VIA_SHAPES = [
    {"name": "rect", "x": 1, "y": 2, "width": 8, "height": 6},
    {"name": "polygon", "all_points_x": [1, 7, 3], "all_points_y": [2, 9, 3]},
    {"name": "ellipse", "cx": 9, "cy": 9, "rx": 3, "ry": 2, "theta": 1},
]
_VIA_REGIONS = [{"shape_attributes": shape, "region_attributes": {"class": {"gun": True}}} for shape in _VIA_SHAPES]
_SHAPES = [{"label": "gun", "shape_type": kind, "points": [[9, 9], [12, 14]]} for kind in ("rectangle", "circle")]
_YOLO = {
    "labels/train/a.txt": "0 0.5 0.5 0.2 0.3\n1 0.1 0.1 0.4 0.1 0.4 0.5\n",
    "labels/val/c.txt": "0 0.5 0.5 0.2 0.2 0.9",
}
_YAML = "path: ../x\ntrain: images/train\nval: [val.txt]\nnc: 2\nnames:\n  0: gun\n  1: person\n"
_CENTRED = {"x": 9, "y": 9, "width": 8, "height": 6}
_OBJECTS = {"bbox": [[9, 9, 8, 6], [1, 2, 8, 6]], "category": [0, 1]}
_CARD = "---\nfeatures:\n- name: category\n  dtype: {class_label: {names: {'0': gun, '1': person}}}\n---\n"


def _parquet():
    rows = [{"image": {"bytes": _image("JPEG"), "path": "a.jpg"}, "objects": _OBJECTS}]
    pl.DataFrame(rows).write_parquet(encoded := io.BytesIO(), compression="uncompressed")
    return encoded.getvalue()


DATASETS = {
    "yolo": _files(_YOLO | {"data.yaml": _YAML, "val.txt": "./images/val/c.jpg\n"}),
    "darknet": _files(
        _YOLO | {"obj.names": "gun\nperson\n", "obj.data": "train = data/train.txt\n", "train.txt": "data/a.jpg\n"}
    ),
    "coco": _files({"annotations/instances_train.json": _COCO}),
    "coco alone": _files({"instances.json": _COCO}, pictures=None),
    "voc": _files({"Annotations/a.xml": _VOC, "ImageSets/Main/trainval.txt": "a\nb\n"}, "JPEGImages"),
    "cvat": _files({"annotations.xml": _CVAT}),
    "label-studio": _files({"export.json": [_TASK]}),
    "json-min": _files({"export.json": [{"image": "a.jpg", "annotation_id": 1, "box": [_REGION | _SIZE]}]}),
    "labelme": _files({"a.json": {"imagePath": "a.jpg", "imageWidth": 40, "imageHeight": 30, "shapes": _SHAPES}}),
    "via": _files({"via.json": {"_via_img_metadata": {"a": {"filename": "a.jpg", "regions": _VIA_REGIONS}}}}),
    "bbox-label-tool": _files({"Labels/001/a.txt": "2\n1 2 9 8 gun\n3 3 7 7 gun\n"}, "Images/001"),
    "csv": _files(
        {
            "labels.csv": "filename,width,height,class,xmin,ymin,xmax,ymax,split\na.jpg,40,30,gun,1,2,9,8,train\n",
            "manifest.csv": "file,group,url,video,time\nimages/train/a.jpg,g,http://example.org/a,v,1.5\n",
        }
    ),
    "create-ml": _files(
        {
            "annotations.json": [
                {"image": "a.jpg", "annotations": [{"label": "gun", "coordinates": _CENTRED}]},
                {"image": "b.png", "annotations": []},
            ]
        }
    ),
    "imagefolder": _files(
        {"images/train/metadata.jsonl": {"file_name": "a.jpg", "objects": _OBJECTS}, "README.md": _CARD}
    ),
    "imagefolder in csv": _files(
        {"images/train/metadata.csv": f'file_name,objects\na.jpg,"{_OBJECTS}"\n', "README.md": _CARD}
    ),
    "parquet": {"data/train-0.parquet": _parquet(), "README.md": _CARD.encode()},
    "open images": _files(
        {
            "train-annotations-bbox.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\na,/m/0g,.1,.5,.2,.6,1\n",
            "class-descriptions.csv": "/m/0g,gun\n",
        }
    ),
    "open images toolkit": _files({"images/train/Label/a.txt": "gun 1.5 2 9 8\nKitchen knife 3 3 17 17\n"}),
    "make-sense": _files({"labels.csv": "gun,1,2,8,6,a.jpg,40,30\nknife,3,3,7,7,b.png,40,30\n"}),
    "retinanet": _files({"train.csv": "a.jpg,1,2,9,8,gun\nb.png,,,,,\n", "classes.csv": "gun,0\n"}),
    "keras-yolo": _files(
        {"train.txt": "images/train/a.jpg 1,2,9,8,0 3,3,7,7,1\nb.png\n", "classes.txt": "gun\nknife\n"}
    ),
    "kitti": _files(
        {"labels/train/a.txt": f"gun 0.00 0 -1.5 1 2 9 8 {'1 ' * 7}\nDontCare -1 -1 -10 3 3 7 7 {'-1 ' * 7}\n"}
    ),
    "via in csv": _files(
        {
            "via.csv": "filename,region_shape_attributes,region_attributes\n"
            'a.jpg,"{""name"":""circle"",""cx"":9,""cy"":9,""r"":3}","{""gun"":""""}"'
        }
    ),
    "mot": _files(
        {"one/gt/gt.txt": "1,1,2,3,10,12,1,1,1.0\n2,1,2,3,10,12,0,1,0.5\n", "one/gt/labels.txt": "gun\n"}, "one/img1"
    ),
    "folders": _files({}, "train/gun") | {"train/knife/d.jpg": _image("JPEG")},
}
PREDICTIONS = _files(
    {
        "results.json": [
            {"image_id": 1, "category_id": 1, "bbox": [2, 3, 10, 12], "score": 0.5},
            {"file_name": "b.png", "category_name": "person", "bbox": [2, 3, 10, 12], "score": 1},
            {"image_id": "a", "category_id": 2, "bbox": [2, 3, 10, 12], "score": 0},
        ]
    },
    pictures=None,
)
PREDICTION_FOLDER = _files(
    {"a.txt": "0 0.5 0.5 0.2 0.3 0.9\n1 0.4 0.4 0.1 0.1 0.2\n", "classes.txt": "gun\nperson"}, None
)
IMAGES = [{"a.jpg": _image(kind, orientation)} for kind in SUFFIX_OF_FORMAT for orientation in (1, 6)]
ANSWERS = _files({"export.json": [_TASK]}, pictures=None)
LISTS = _files(
    {
        "urls.csv": "url,licence,author,tags\nhttps://example.org/a.jpg,CC BY 4.0,A,x|y\n",
        "urls.txt": "# A remark\nhttps://example.org/b.jpg\nhttps://www.youtube.com/watch?v=abcdefghijk\nabcdefghij_\n",
    },
    pictures=None,
)
_EVERY_KIND = """contact: you@example.org
datasets:
  guns:
    classes: {gun: [pistol], person: []}
    quality: {min_box_side_px: 4}
    sources:
      - {import: data, name: old, classes: {"0": gun}, unlabelled: [person], publish: false, group_by: folder}
      - {videos: clips/, every_seconds: 2}
      - {mediawiki: "https://example.org/api.php", category: Pistols, limit: 5}
      - {gallery: "https://example.org/", depth: 2}
      - {urls: list.txt}
    split: {method: balanced, ratios: [80, 10, 10]}
    baselines: [{model: yolo11n, imgsz: 640, options: {lr0: 0.1}}, {protocol: distortions}]
"""
CONFIGS = [
    {"datasets.yaml": content}
    for content in (_EVERY_KIND.encode(), (Path(__file__).parents[2] / "datasets.yaml").read_bytes())
]
PROTOCOLS = [{"protocol.yaml": path.read_bytes()} for path in sorted(Path(protocols.__file__).parent.glob("*.yaml"))]
ENSEMBLE = {"ensemble.yaml": b"format: 1\nmembers: [a.pt, b.pt]\nsize_px: 64\nfusion: {method: wbf, weights: [1, 2]}\n"}


def release():
    """Return the files of the kept release that gunset reads back."""
    with zipfile.ZipFile(Path(__file__).parents[1] / "fixtures/format-1.zip") as archive:
        names = ("release.json", "manifest.csv", "boxes.csv", "SHA256SUMS")
        return {name: archive.read(f"release/{name}") for name in names}
