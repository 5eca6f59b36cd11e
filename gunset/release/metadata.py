"""What machines read of a release: Croissant, the citation file and gunset's own note."""

import json
from pathlib import Path
from typing import Any

import yaml

from gunset.core.checksums import file_sha256
from gunset.core.dataset import CORNERS, Dataset
from gunset.formats.provenance import ABOUT, RELEASE_FORMAT
from gunset.release.about import About
from gunset.release.data import BOXES, MANIFEST

_CROISSANT = "http://mlcommons.org/croissant/"
_TERMS = (
    "citeAs column equivalentProperty extract field fileObject fileProperty fileSet format includes isLiveDataset "
    "jsonPath key md5 parentField path recordSet references regex repeated replace samplingRate separator source "
    "subField transform"
)
_CONTEXT = {
    **{"@language": "en", "@vocab": "https://schema.org/", "sc": "https://schema.org/", "cr": _CROISSANT},
    **{"rai": f"{_CROISSANT}RAI/", "dct": "http://purl.org/dc/terms/", "conformsTo": "dct:conformsTo"},
    **{term: f"cr:{term}" for term in _TERMS.split()},
    **{term: {"@id": f"cr:{term}", "@type": "@json"} for term in ("data", "examples")},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
}
_IMAGE_FIELDS = {
    **dict.fromkeys(("file", "split", "group", "source", "url", "licence", "author", "labelled_by"), "Text"),
    **dict.fromkeys(("width", "height"), "Integer"),
}
_BOX_FIELDS = {"file": "Text", "label": "Text", **dict.fromkeys(CORNERS, "Float")}


def write_metadata(dataset: Dataset, about: About, folder: Path) -> None:
    note = {
        "format": RELEASE_FORMAT,
        "name": about.name,
        "release": about.number,
        "date": about.date,
        "classes": dataset.classes,
    }
    citation = {
        "cff-version": "1.2.0",
        "message": "If you use this dataset, cite it and the sources in CREDITS.md.",
        "type": "dataset",
        "title": about.name,
        "abstract": about.abstract,
        "version": str(about.number),
        "date-released": about.date,
        "authors": [{"name": name} for name in about.creators],
        **({"url": about.homepage} if about.homepage else {}),
    }
    texts = {
        ABOUT: json.dumps(note, indent=2),
        "croissant.json": json.dumps(_croissant(dataset, about, folder), indent=2),
        "CITATION.cff": yaml.safe_dump(citation, sort_keys=False, allow_unicode=True),
    }
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())


def _croissant(dataset: Dataset, about: About, folder: Path) -> dict[str, Any]:
    files: list[dict[str, Any]] = [
        {
            "@type": "cr:FileObject",
            "@id": name,
            "name": name,
            "contentUrl": name,
            "encodingFormat": "text/csv",
            "sha256": file_sha256(folder / name),
        }
        for name in (MANIFEST, BOXES)
    ]
    record_sets = [
        _records(
            "pictures", "Each image, with its source.", {"fileObject": {"@id": MANIFEST}}, _columns(_IMAGE_FIELDS)
        ),
        _records(
            "boxes",
            "Each box in pixels; an image with none has an empty row.",
            {"fileObject": {"@id": BOXES}},
            _columns(_BOX_FIELDS),
        ),
    ]
    if dataset.images["path"].notna().any():
        formats = {"encodingFormat": ["image/jpeg", "image/png"], "includes": ["images/*/*.jpg", "images/*/*.png"]}
        files.append({"@type": "cr:FileSet", "@id": "picture-files", "name": "picture-files", **formats})
        fields = {"name": ("Text", {"fileProperty": "filename"}), "image": ("ImageObject", {"fileProperty": "content"})}
        record_sets.append(
            _records("images", "The images that the release holds.", {"fileSet": {"@id": "picture-files"}}, fields)
        )
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": f"{_CROISSANT}1.0",
        "name": about.name,
        "description": about.abstract,
        "version": f"{about.number}.0.0",
        "datePublished": about.date,
        "creator": [{"@type": "sc:Organization", "name": name} for name in about.creators],
        "license": sorted({about.licence, *dataset.images["licence"]} - {None}),
        "citeAs": f"{', '.join(about.creators)} ({about.date[:4]}). {about.name}, release {about.number}.",
        **({"url": about.homepage} if about.homepage else {}),
        "distribution": files,
        "recordSet": record_sets,
    }


def _columns(types: dict[str, str]) -> dict[str, tuple[str, dict[str, str]]]:
    return {name: (kind, {"column": name}) for name, kind in types.items()}


def _records(
    name: str, description: str, source: dict[str, Any], fields: dict[str, tuple[str, dict[str, str]]]
) -> dict[str, Any]:
    described = [
        {
            "@type": "cr:Field",
            "@id": f"{name}/{field}",
            "name": field,
            "dataType": f"sc:{kind}",
            "source": source | {"extract": extract},
        }
        for field, (kind, extract) in fields.items()
    ]
    return {"@type": "cr:RecordSet", "@id": name, "name": name, "description": description, "field": described}
