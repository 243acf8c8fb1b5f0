from hypothesis import given
from hypothesis import strategies as st

from stepwatch.analysis.verdicts.suspects import differ_deliberately, find_suspects
from stepwatch.model import xla
from tests.builders import make_run


def test_a_sources_commits_are_linked():
    facts = {"sources": {"xla": "https://git.example.org/openxla/xla"}}
    good, bad = (make_run(facts=facts, suspects={"source.xla": c * 40, "source.local": c * 40}) for c in "ab")
    assert [suspect.link for suspect in find_suspects([good], [bad])] == [
        None,
        f"https://git.example.org/openxla/xla/compare/{'a' * 40}...{'b' * 40}",
    ]


def test_flags_are_read_as_xla_reads_them():
    text = """--a --b= --c=1,2 --d="x y" --e='' --f=${{ matrix.f }} --a=false"""
    values = ["false", "''", "1,2", "x y", "''", "${{ matrix.f }}"]
    assert xla.flags(text) == {f"xla.{name}": value for name, value in zip("abcdef", values, strict=True)}


@given(st.text("ab1, =-", min_size=1))
def test_a_flag_that_is_set_reads_back_and_leaves_the_others(value):
    changed = xla.with_flag('--a="x y" --b=old --c', "b", value)
    assert xla.flags(changed) == {"xla.a": "x y", "xla.c": "true", "xla.b": value}
    assert xla.flags(xla.with_flag(changed, "b", None)) == {"xla.a": "x y", "xla.c": "true"}


def test_a_new_name_and_its_paths_are_no_deliberate_change():
    def run(name, **more):
        own = {"setting.run_name": name, "setting.metrics_dir": f"gs://out/{name}/metrics", "hosts": name}
        return make_run(suspects=own | more)

    assert not differ_deliberately(run("a"), run("b"))
    assert differ_deliberately(run("a", jax="1"), run("b", jax="2"))
