"""The faults. Each strikes a fresh copy of a scenario's workspace, and returns whether it hit anything."""

import os
import signal
import subprocess
import time
from contextlib import ExitStack, suppress

import gunset
from tests.faults.scenarios import size_of, tables

_APPEND_ONLY = (
    *("labellings", "decisions", "withdrawals", "marks", "versions", "version_pictures", "tombstones"),
    *("annotations", "releases"),
)


def play(fault, scenario, rng):
    """Run one round, and return whether the fault hit. What must hold after any fault is asserted here."""
    _, expected, _ = scenario.undisturbed
    scenario.reset()
    recorded = tables(scenario.root)
    with ExitStack() as cleanup:
        hit = fault(scenario, rng, cleanup)
        _require_sound(scenario.root)
        now = tables(scenario.root)
        assert [name for name in _APPEND_ONLY if recorded and not recorded[name] <= now[name]] == []
        if (scenario.root / "release").exists():  # It was whole before the fault came.
            _require_sound(scenario.root / "release")
        else:
            _require_done(scenario.start().wait())
        result = scenario.result()
        for name, wanted in expected.items():
            found = result[name]
            assert found == wanted, f"{name} differs: {str(found ^ wanted if isinstance(found, set) else found)[:900]}"
        _require_sound(scenario.root)
    return hit


def kill_by_step(scenario, rng, cleanup):
    """Steps crowd where the writing is, and no load on the machine moves them."""
    ended = scenario.start(kill_at_step=rng.randint(1, scenario.undisturbed[0].steps)).wait()
    assert ended.orphans == []
    return ended.status == -signal.SIGKILL


def kill_by_clock(scenario, rng, cleanup):
    """The clock also finds it waiting for its crawler, its workers or the server."""
    victim = scenario.start(pool=rng.random() < 0.25)
    if victim.is_alive_after(rng.uniform(0, scenario.undisturbed[0].seconds)):
        victim.process.kill()
    ended = victim.wait()
    assert ended.orphans == []
    return ended.status == -signal.SIGKILL


def ctrl_c(scenario, rng, cleanup):
    pool = rng.random() < 0.5
    victim = scenario.start(pool=pool)
    if victim.is_alive_after(rng.uniform(0.02, scenario.undisturbed[0].seconds * (1 + pool))):
        with suppress(ProcessLookupError):
            os.killpg(victim.process.pid, signal.SIGINT)  # As a terminal does.
    ended = victim.wait()
    was_exiting = ended.status == -signal.SIGINT and ended.printed
    return _stopped_politely(ended._replace(status=0) if was_exiting else ended, 130, "Stopped")


def full_disk(scenario, rng, cleanup):
    room = rng.randint(1, scenario.undisturbed[2] + 150_000)
    if not _mount_tmpfs(scenario, cleanup):
        return _stopped_politely(scenario.start(file_limit=max(2000, room // 2)).wait(), 1, "space", "too large")
    _remount(scenario, f"size={size_of(scenario.root) + room}")
    ended = scenario.start().wait()
    _remount(scenario, "size=100m")
    return _stopped_politely(ended, 1, "space")


def read_only(scenario, rng, cleanup):
    if rng.random() < 0.5 and _mount_tmpfs(scenario, cleanup):
        _remount(scenario, "ro")
        ended = scenario.start().wait()
        if (scenario.root / ".gunset/catalogue.sqlite").exists():
            _require_sound(scenario.root)
        _remount(scenario, "rw")
    else:
        subprocess.run(["chmod", "-R", "a-w", scenario.root], check=True)
        ended = scenario.start(as_nobody=os.geteuid() == 0).wait()
        subprocess.run(["chmod", "-R", "u+w", scenario.root], check=True)
    assert _stopped_politely(ended, 1, "permissions", "writable")
    return True


def crashed_worker(scenario, rng, cleanup):
    """The command goes on without a pool's worker, and stops with a message without its crawler."""
    victim, workers, kind = scenario.start(pool=True), [], rng.choice(["LokyProcess"] * 3 + ["run_spider"])
    kind = kind if scenario.name == "first build" else "LokyProcess"
    while not workers and victim.is_alive_after(0.02):
        workers = [pid for pid, command in victim.family() if kind in command]
    time.sleep(rng.uniform(0, scenario.undisturbed[0].seconds / 2))
    if workers := [pid for pid, command in victim.family() if kind in command]:
        os.kill(rng.choice(workers), signal.SIGKILL)
    ended = victim.wait()
    if kind == "run_spider":
        return _stopped_politely(ended, 1, "try again")
    _require_done(ended)
    return bool(workers)


def damaged_picture(scenario, rng, cleanup):
    stored = rng.choice(sorted(scenario.root.glob(".gunset/files/*/*")))
    # A crawled file and the stored one are the same file on disk, which a copy of the workspace has undone.
    twins = [path for path in scenario.root.glob(".gunset/gathered/*/*.*g") if path.read_bytes() == stored.read_bytes()]
    _damage(stored, rng)
    for twin in twins if stored.exists() else ():
        twin.write_bytes(stored.read_bytes())
    assert _repair(scenario) == [stored.name]
    return True


def damaged_catalogue(scenario, rng, cleanup):
    """Damage that lands in unused space is not a hit."""
    path = scenario.root / ".gunset" / rng.choice(["catalogue.sqlite"] * 4 + ["backup.sqlite"])
    _damage(path, rng)
    named = _repair(scenario)
    assert named in ([], [path.name])
    return bool(named)


def damaged_journal(scenario, rng, cleanup):
    _damage(rng.choice(sorted(scenario.root.glob(".gunset/gathered/*/.journal/records.jsonl"))), rng)
    _require_done(scenario.start("--recrawl").wait())  # Nothing else reads it.
    return True


def _damage(path, rng):
    content = bytearray(path.read_bytes())
    how, at = rng.choice(["delete", "empty", "cut", *["flip", "blank", "scramble"] * 2]), rng.randrange(len(content))
    if how == "delete":
        return path.unlink()
    if how == "flip":
        content[at] ^= 1 << rng.randrange(8)
    elif how in ("empty", "cut"):
        del content[at if how == "cut" else 0 :]
    else:
        sector = slice(at - at % 512, at - at % 512 + 512)
        content[sector] = (bytes if how == "blank" else rng.randbytes)(len(content[sector]))
    path.write_bytes(content)


def _repair(scenario):
    """Do as `verify` says, and return the names of the files that it found damaged."""
    if found := gunset.verify(workspace=scenario.root, workers=1):
        assert all("gunset verify --repair" in finding.message for finding in found)
        repaired = gunset.verify(workspace=scenario.root, repair=True, workers=1)
        assert [finding[:2] for finding in repaired] == [("repaired", finding.file) for finding in found]
    return [finding.file.rpartition("/")[2] for finding in found]


def _require_sound(folder):
    findings = gunset.verify(folder, workers=1)
    assert not findings, findings


def _require_done(ended):
    assert (ended.status, ended.orphans) == (0, []), ended.printed


def _stopped_politely(ended, status, *any_of):
    assert ended.orphans == []
    assert "Traceback" not in ended.printed, ended.printed
    assert "Warning" not in ended.printed, ended.printed
    if ended.status:
        last = ended.printed.splitlines()[-1] if ended.printed else ""
        assert (ended.status, last[:7]) == (status, "gunset:"), ended.printed
        assert any(word in last for word in any_of), last
    return bool(ended.status)


def _mount_tmpfs(scenario, cleanup):
    command = ["mount", "-t", "tmpfs", "-o", "size=100m", "tmpfs", scenario.root]
    if subprocess.run(command, capture_output=True, check=False).returncode:
        return False
    cleanup.callback(subprocess.run, ["umount", "--lazy", scenario.root], check=True)
    scenario.reset()
    return True


def _remount(scenario, option):
    subprocess.run(["mount", "-o", f"remount,{option}", scenario.root], check=True)
