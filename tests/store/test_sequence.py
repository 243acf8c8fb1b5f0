"""Reading runs in turn, where the same few suspects change every night."""

import random

from stepwatch.model.run import Control
from stepwatch.store import sequence
from stepwatch.store.sequence import runs_in_turn
from stepwatch.store.store import Store
from tests.builders import FACTS, make_run

KEYS = ["jax", "setting.run_name", "name", 'odd"name', "語", "z", "%b", "suspects"]
PIECES = ['"', ",", "\\", ":", "a", "é", "\n", '"name":', '"jax":"1"', "}", "%", "%b", "\0", '"suspects":']


def changes_of(runs):
    with Store("in-turn.db", write=True) as store:
        store.add(runs)
        return [changes for _, changes in runs_in_turn(store, [run.id for run in runs])]


def test_only_what_changed_is_told_whatever_the_values_hold():
    rng, runs = random.Random(0), []
    for night in range(300):
        if night % 15 == 0:
            suspects = dict.fromkeys(rng.sample(KEYS, 4), "a")
            nightly = rng.sample(list(suspects), 2)
        for key in [*nightly, rng.choice(KEYS)] if night % 7 == 0 else nightly:
            suspects = suspects | {key: "".join(rng.choices(PIECES, k=rng.randrange(3)))}
        runs.append(make_run(night=night, suspects=suspects))
    before = {}
    for run, changes in zip(runs, changes_of(runs), strict=True):
        now = run.suspects
        assert changes == {key: now.get(key) for key in before | now if before.get(key) != now.get(key)}
        before = now


def test_a_credential_that_an_earlier_release_stored_is_masked_among_the_changes():
    told = [{"jax": "1", "setting.url": "https://x"}, {"jax": "2", "setting.url": "https://ci:hunter22@x"}]
    told.append({"jax": "3", "setting.hf_access_token": "abc"})
    found = changes_of([make_run(night=night, suspects=suspects) for night, suspects in enumerate(told)])
    assert found[1:] == [{"jax": "2", "setting.url": "https://ci:***@x"}, {"jax": "3", "setting.url": None}]


def test_a_run_is_decoded_whole_only_where_something_new_has_changed(monkeypatch):
    whole, read = [], sequence.run_and_suspects

    def counting(text, keys=None):
        run, suspects = read(text, keys)
        whole.extend([run.id] if keys is None else [])
        return run, suspects

    monkeypatch.setattr(sequence, "run_and_suspects", counting)
    told = [{"hosts": f"gpu{night}", "jax": str(night // 5), "share": "5%"} for night in range(12)]
    runs = [make_run(night=n, suspects=own, control=Control(owner="ml")) for n, own in enumerate(told)]
    assert changes_of(runs)[9:11] == [{"hosts": "gpu9"}, {"hosts": "gpu10", "jax": "2"}]
    assert whole == [runs[night].id for night in (0, 1, 5)]


def test_a_fact_that_looks_like_the_suspects_hides_no_change():
    facts = FACTS | {"suspects": {"jax": "1"}}
    runs = [make_run(night=night, facts=facts, suspects={"jax": jax}) for night, jax in enumerate("112")]
    assert changes_of(runs) == [{"jax": "1"}, {}, {"jax": "2"}]
