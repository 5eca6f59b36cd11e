from tests.machine.run import run


def test_the_rules_hold_through_any_sequence_of_commands(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    assert run(0, examples=3, steps=25) > 30
