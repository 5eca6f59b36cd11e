"""`gunset verify`: a workspace or a release against its checksums."""

from pathlib import Path

from gunset.core.checksums import checksum_or_none
from gunset.core.executor import map_items, using_workers
from gunset.core.files import PathLike
from gunset.core.findings import Finding
from gunset.release.checksums import verify_release
from gunset.store.files import stored_path
from gunset.store.releases import load_tombstones
from gunset.workspace.opening import CONFIG_NAME, open_workspace


def verify(
    release: PathLike | None = None, *, workspace: PathLike | None = None, workers: int | None = None
) -> list[Finding]:
    """Return what is missing or damaged in a release or, with none, in the workspace; nothing if all is sound."""
    with using_workers(workers):
        if release is not None and not Path(release, CONFIG_NAME).is_file():
            return verify_release(Path(release))
        with open_workspace(release or workspace, writing=False) as (file, catalogue):
            root, buried = file.path.parent, load_tombstones(catalogue)
            problems = [row[0] for row in catalogue.query("PRAGMA integrity_check") if row[0] != "ok"]
            findings = [Finding("damaged", "catalogue.sqlite", problem) for problem in problems]
            sql = "SELECT files.sha256, min(file) FROM files LEFT JOIN sightings USING (sha256) GROUP BY 1"
            expected = {
                stored_path(catalogue.files_folder, sha256): (sha256, name) for sha256, name in catalogue.query(sql)
            }
            for name in file.config.datasets:
                trained = catalogue.step(name, "train")
                for run in trained.result["baselines"] if trained else ():
                    expected[str(root / run["folder"] / "weights.pt")] = run["weights_sha256"], run["name"]
        for path, found in zip(expected, map_items(checksum_or_none, list(expected), "Verifying"), strict=True):
            (sha256, name), place = expected[path], Path(path).relative_to(root).as_posix()
            if sha256 in buried and found:
                findings.append(Finding("not_erased", place, f"was taken down; run 'gunset remove {place}' again"))
            elif sha256 not in buried and found != sha256:
                findings.append(Finding("damaged" if found else "missing", place, f"held {name}; copy that file here"))
        return findings
