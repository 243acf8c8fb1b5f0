import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwatch.suite.placeholders import PlaceholderError, fill_script

LAYERS = """
    defaults:
      trainer: maxtext
      tags: all-models
      env: {A: default, GONE: x}
      settings: {steps: 10, batch: 1, remat: full}
      accelerators: {MI300X: {settings: {batch: 2, remat: none}}}
    targets:
      big: {accelerator: AMD Instinct MI300X, env: {NCCL_DEBUG: INFO}}
      laptop: {settings: {batch: 0.5}}
    benchmarks:
      - name: llama
        tags: [dense]
        env: {GONE: }
        accelerators: {mi300x: {settings: {batch: 12}}, H100: {settings: {batch: 4}}}
      - name: mine
        tags: [own]
        matrix: {size: [1, 2]}
        command: [train, ${{ matrix.size }}, "--steps=${{ settings.steps }}"]
"""


def labels(cli, *args):
    return [case["labels"] for case in cli.json("list", *args)["cases"]]


def jobs(cli, *args):
    return cli.json("run", "--dry-run", *args)["jobs"]


def test_include_follows_the_example_in_the_manual_of_github_actions(cli, suite):
    suite("""
        benchmarks:
          - name: a
            command: x
            matrix:
              fruit: [apple, pear]
              animal: [cat, dog]
              include:
                - {color: green}
                - {color: pink, animal: cat}
                - {fruit: apple, shape: circle}
                - {fruit: banana}
                - {fruit: banana, animal: cat}
    """)
    assert labels(cli) == [
        {"fruit": "apple", "animal": "cat", "color": "pink", "shape": "circle"},
        {"fruit": "apple", "animal": "dog", "color": "green", "shape": "circle"},
        {"fruit": "pear", "animal": "cat", "color": "pink"},
        {"fruit": "pear", "animal": "dog", "color": "green"},
        {"fruit": "banana"},
        {"fruit": "banana", "animal": "cat"},
    ]


def test_exclude_matches_in_part_and_include_can_bring_one_back(cli, suite):
    suite("""
        benchmarks:
          - name: a
            command: x
            matrix: {py: [3.10, 3.1], n: [1, 2], exclude: [{py: 3.1}], include: [{py: 3.1, n: 2}]}
    """)
    assert [tuple(choice.values()) for choice in labels(cli)] == [("3.10", "1"), ("3.10", "2"), ("3.1", "2")]
    assert labels(cli, "--set", "matrix.py=3.1") == [{"py": "3.1", "n": "2"}]
    assert labels(cli, "--set", "py=3.10", "--set", "n=7") == [{"py": "3.10", "n": "7"}]


@pytest.mark.parametrize(
    ("args", "settings"),
    [
        ([], ["steps=10", "batch=12", "remat=none"]),
        (["--accelerator", "H100"], ["steps=10", "batch=4", "remat=full"]),
        (["--target", "laptop", "--accelerator", "H100"], ["steps=10", "batch=0.5", "remat=full"]),
        (["--target", "local", "--set", "steps=3"], ["steps=3", "batch=1", "remat=full"]),
    ],
)
def test_later_layers_win(cli, suite, args, settings):
    suite(LAYERS)
    assert jobs(cli, "--tags", "llama", *args)[0]["argv"][-3:] == settings


def test_variables_are_merged_and_can_be_removed(cli, suite):
    suite(LAYERS)
    assert jobs(cli, "--set", "env.B=a=b")[0]["env"] == {"A": "default", "NCCL_DEBUG": "INFO", "B": "a=b"}


def test_tags_give_the_union_and_repeats_go_round(cli, suite):
    suite(LAYERS)
    assert (
        len(labels(cli, "--tags", "dense,own", "--tags", "llama")) == len(labels(cli, "--tags", "all")) == 3
    )
    argvs = [job["argv"] for job in jobs(cli, "--tags", "own", "--repeat", "2", "--set", "steps=4")]
    assert argvs == [["train", "1", "--steps=4"], ["train", "2", "--steps=4"]] * 2


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--tags", "dens"], "Did you mean 'dense'? Tags: all-models, dense, own. Benchmarks: llama, mine."),
        (["--tags", ""], "selects nothing"),
        (["--target", "bog"], "Did you mean 'big'?"),
        (["--tags", "own", "--set", "step=1"], "no selected benchmark uses it. Did you mean 'steps'?"),
        (["--set", "matrix.sise=1"], "Did you mean 'matrix.size'?"),
        (["--set", "env.A B=1"], "the name of an environment variable"),
        (["--set", "env.M_STEPS=1"], "MaxText takes only one"),
        (["--timeout", "soon"], "not a length of time"),
    ],
)
def test_a_choice_that_chooses_nothing_is_an_error(cli, suite, args, message):
    suite(LAYERS)
    assert message in cli("run", "--dry-run", *args, status=2).stderr


def test_variables_of_the_caller(cli, suite, monkeypatch):
    suite("""
        benchmarks:
          - {name: a, command: [x, ${{ env.REF || 'main' }}, ${{ env.NEEDED }}]}
    """)
    cli("list")
    assert "NEEDED is not set" in cli("run", "--dry-run", status=2).stderr
    monkeypatch.setenv("NEEDED", "${{ run.id }}")
    assert jobs(cli)[0]["argv"] == ["x", "main", "${{ run.id }}"]


def test_a_dry_run_writes_nothing(cli, suite, tmp_path):
    suite(LAYERS)
    assert (
        f"cd {tmp_path} && A=default GONE=x NCCL_DEBUG=INFO train 2 --steps=10"
        in cli("run", "--dry-run").stdout
    )
    assert list(Path().iterdir()) == [Path("suite.yaml")]


SCRIPT = """
# it's a comment
printf '%s\\0' ${{ v }} "<${{ v }}>" '<${{ v }}>'
printf '%s\\0' $'\\'${{ v }}' "$(printf '%s.' ${{ v }} "${{ v }}")" \\"${{ v }}
cat <<END
it's ${{ v }}
END
printf '\\0%s' ${{ v }}
"""


@given(st.text(st.sampled_from(list("a '\"\\$`(){}*;&|<>#!\n\té")), max_size=12))
def test_a_value_is_one_word_inside_any_quotes(value):
    printed = subprocess.check_output(["bash", "-c", fill_script(SCRIPT, {"v": value})]).decode()
    around = f"<{value}>"
    expected = [
        value,
        around,
        around,
        f"'{value}",
        f"{value}.{value}.",
        f'"{value}',
        f"it's {value}\n",
        value,
    ]
    assert printed.split("\0") == expected


def test_a_quoted_here_document_takes_only_plain_values():
    script = "python <<'END'\nprint(${{ v }})\nEND"
    assert "print(8)" in fill_script(script, {"v": "8"})
    with pytest.raises(PlaceholderError, match="here-document"):
        fill_script(script, {"v": "a b"})
