"""Finding what is damaged in a workspace's store."""

from pathlib import Path
from typing import NamedTuple

from gunset.core.checksums import checksum_or_none
from gunset.core.executor import map_items
from gunset.store.backup import backup_matches, changed_table, read_seal
from gunset.store.catalogue import BACKUP, CATALOGUE, Catalogue, DamagedCatalogue
from gunset.store.files import stored_path
from gunset.store.tombstones import load_tombstones
from gunset.workspace.project import STORE_NAME, open_workspace


class Damage(NamedTuple):
    """`part` is catalogue, backup, image or weights. `kind` is missing, damaged or not_erased."""

    part: str
    kind: str
    path: Path
    name: str
    sha256: str = ""


def find_damage(root: Path) -> list[Damage]:
    """Return the damage. That of the catalogue comes alone, since it lists everything else."""
    store = root / STORE_NAME
    seal, found = read_seal(store), []
    try:
        with open_workspace(root, writing=False) as (file, catalogue):
            if (verdict := catalogue.query("PRAGMA integrity_check")[0][0]) != "ok":
                raise DamagedCatalogue(store, verdict.removeprefix("*** in database main ***"))
            catalogue.check_computed()
            is_sound = seal is not None and backup_matches(store, seal)
            table = is_sound and changed_table(catalogue, store)
            if seal is not None and read_seal(store) == seal:  # No other command has changed either meanwhile.
                if table:
                    raise DamagedCatalogue(store, f"its table {table} differs from the backup")
                found += [] if is_sound else [Damage("backup", "damaged", store / BACKUP, "the catalogue's backup")]
            tombstoned = load_tombstones(catalogue)
            expected = _images(catalogue) | _weights(catalogue, root, list(file.config.datasets))
    except DamagedCatalogue as error:
        return [Damage("catalogue", "damaged", store / CATALOGUE, error.cause)]
    for path, actual in zip(expected, map_items(checksum_or_none, list(expected), "Verifying"), strict=True):
        part, name, sha256 = expected[path]
        if actual if sha256 in tombstoned else not (actual or "").startswith(sha256):
            kind = "not_erased" if sha256 in tombstoned else "damaged" if actual else "missing"
            found.append(Damage(part, kind, Path(path), name, sha256))
    return found


def _images(catalogue: Catalogue) -> dict[str, tuple[str, str, str]]:
    sql = "SELECT files.sha256, min(file) FROM files LEFT JOIN sightings USING (sha256) GROUP BY 1"
    folder = catalogue.files_folder
    return {stored_path(folder, sha256): ("picture", name, sha256) for sha256, name in catalogue.query(sql)}


def _weights(catalogue: Catalogue, root: Path, datasets: list[str]) -> dict[str, tuple[str, str, str]]:
    steps = filter(None, (catalogue.step(name, "train") for name in datasets))
    expected = {}
    for run in (run for step in steps for run in step.result["baselines"]):
        path = root / run["folder"] / run["weights"]
        expected[str(path)] = "weights", run["name"], run["weights_sha256"]
        if path.suffix == ".yaml" and checksum_or_none(str(path)) == run["weights_sha256"]:
            from gunset.baselines.ensemble.detector import load_ensemble

            for member in map(path.with_name, load_ensemble(path).members):  # Named by how its checksum starts.
                expected[str(member)] = "weights", run["name"], member.stem
    return expected
