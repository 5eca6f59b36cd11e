"""`gunset verify`: a workspace or a release against its checksums."""

from pathlib import Path

from gunset.core.errors import GunsetError
from gunset.core.executor import using_workers
from gunset.core.files import PathLike, user_path
from gunset.core.findings import Finding
from gunset.release.checksums import verify_release
from gunset.workspace.damage import Damage, find_damage
from gunset.workspace.project import CONFIG_NAME, find_config

# What to say of a damaged part: at first, once it is repaired, and if it could not be.
_MESSAGES = {
    "catalogue": (
        "cannot be trusted ({name}); run 'gunset verify --repair'",
        "was put back as the last finished command left it",
        "cannot be trusted ({name}), and has no sound backup; restore the workspace from a copy of your own",
    ),
    "backup": ("is {name}; run 'gunset verify --repair'", "was written again", "could not be written again"),
    "picture": (
        "held {name}; run 'gunset verify --repair'",
        "holds {name} again, from its source",
        "held {name}, which its source no longer gives; copy that file here, or 'gunset remove' it by that name",
    ),
    "weights": (
        "held {name}; copy that file here, or run 'gunset verify --repair' to have it trained again",
        "was dropped, and the next build trains {name} again",
        "held {name}; copy that file here",
    ),
}


def verify(
    release: PathLike | None = None,
    *,
    repair: bool = False,
    workspace: PathLike | None = None,
    workers: int | None = None,
) -> list[Finding]:
    """Return what is missing or damaged in a release or, with none, in the workspace; nothing if all is sound.

    With `repair`, what could be put right has the kind `repaired`.
    """
    with using_workers(workers):
        if release is not None and not (user_path(release) / CONFIG_NAME).is_file():
            if repair:
                raise GunsetError(
                    "--repair works on a workspace, and not on a release; replace the release with a fresh copy."
                )
            return verify_release(user_path(release))
        root = find_config(release or workspace).path.parent
        if not repair:
            return [_finding(root, damage, damage.kind, 0) for damage in find_damage(root)]
        from gunset.workspace.repair import repair_store

        repaired, left = repair_store(root)
        return [_finding(root, d, "repaired", 1) for d in repaired] + [_finding(root, d, d.kind, 2) for d in left]


def _finding(root: Path, damage: Damage, kind: str, stage: int) -> Finding:
    place = damage.path.relative_to(root).as_posix()
    if damage.kind == "not_erased":
        return Finding(kind, place, f"was taken down; run 'gunset remove {place}' again")
    return Finding(kind, place, _MESSAGES[damage.part][stage].format(name=damage.name))
