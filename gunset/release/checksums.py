"""A release's list of checksums, in the form that `sha256sum --check` reads."""

from collections.abc import Mapping
from pathlib import Path

from gunset.core.checksums import file_sha256
from gunset.core.errors import GunsetError
from gunset.core.executor import map_items
from gunset.core.findings import Finding
from gunset.formats.provenance import refuse_newer_release
from gunset.formats.text import read_text
from gunset.formats.tree import Tree

CHECKSUMS = "SHA256SUMS"


def write_checksums(folder: Path, known: Mapping[str, str]) -> None:
    lines = [f"{sha256}  {file}\n" for file, sha256 in _checksums(folder, known).items()]
    (folder / CHECKSUMS).write_bytes("".join(lines).encode())


def verify_release(folder: Path) -> list[Finding]:
    """Report each file that is missing, changed or added. Only files that are really in the folder are opened."""
    refuse_newer_release(folder)
    if not (folder / CHECKSUMS).is_file():
        raise GunsetError(f"{folder} has no {CHECKSUMS}; name a folder that 'gunset publish' wrote.")
    listed = {line[66:]: line[:64] for line in read_text(folder / CHECKSUMS).splitlines() if line.strip()}
    found = _checksums(folder, {})
    findings = [Finding("missing", file, "is listed but not there") for file in listed if file not in found]
    for file, sha256 in found.items():
        if file not in listed:
            findings.append(Finding("added", file, "is not part of the release"))
        elif sha256 != listed[file]:
            findings.append(Finding("damaged", file, "does not match its checksum"))
    return findings


def _checksums(folder: Path, known: Mapping[str, str]) -> dict[str, str]:
    tree = Tree(folder)
    # Ultralytics leaves a cache beside the labels that it opens.
    files = [file for file in tree.every_file() if file != CHECKSUMS and not file.endswith(".cache")]
    unknown = [file for file in files if file not in known]
    taken = dict(zip(unknown, map_items(file_sha256, list(map(tree.path, unknown)), "Taking checksums"), strict=True))
    return {file: known.get(file) or taken[file] for file in files}
