"""Reading runs in turn, where the same few suspects change every night."""

import random

from stepwatch.store.sequence import runs_in_turn
from stepwatch.store.store import Store
from tests.builders import make_run

KEYS = ["jax", "setting.run_name", "name", 'odd"name', "語", "z"]
PIECES = ['"', ",", "\\", ":", "a", "é", "\n", '"name":', '"jax":"1"', "}"]


def test_only_what_changed_is_told_whatever_the_values_hold():
    rng, runs = random.Random(0), []
    for night in range(300):
        if night % 15 == 0:
            suspects = dict.fromkeys(rng.sample(KEYS, 4), "a")
            nightly = rng.sample(list(suspects), 2)
        for key in [*nightly, rng.choice(KEYS)] if night % 7 == 0 else nightly:
            suspects = suspects | {key: "".join(rng.choices(PIECES, k=rng.randrange(3)))}
        runs.append(make_run(night=night, suspects=suspects))
    with Store("in-turn.db", write=True) as store:
        store.add(runs)
        before = {}
        for run, (_, changes) in zip(runs, runs_in_turn(store, [run.id for run in runs]), strict=True):
            now = run.suspects
            assert changes == {key: now.get(key) for key in before | now if before.get(key) != now.get(key)}
            before = now


def test_a_credential_that_an_earlier_release_stored_is_masked_among_the_changes():
    told = [{"jax": "1", "setting.url": "https://x"}, {"jax": "2", "setting.url": "https://ci:hunter22@x"}]
    told.append({"jax": "3", "setting.hf_access_token": "abc"})
    with Store("in-turn.db", write=True) as store:
        runs = [make_run(night=night, suspects=suspects) for night, suspects in enumerate(told)]
        store.add(runs)
        found = [changes for _, changes in runs_in_turn(store, [run.id for run in runs])]
    assert found[1:] == [{"jax": "2", "setting.url": "https://ci:***@x"}, {"jax": "3", "setting.url": None}]
