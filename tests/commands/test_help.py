"""What the command says of itself: `--help`, `options` and `completions`."""

import re
import subprocess

import pytest

from support.folder_feed import USAGE
from support.manual import CHECKOUT
from support.terminal import on_a_terminal


def commands_of(landfall):
    listed = landfall("--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    return set(re.findall(r"^  (\w+)", listed, re.MULTILINE)) - {"help"}


def options(landfall, *word):
    return {found["name"]: found for found in landfall("options", *word, "--json").json()}


def test_each_commands_help_shows_an_example(landfall):
    commands = commands_of(landfall)
    assert {"run", "options"} < commands
    for command in commands:
        examples = landfall(command, "--help").stdout.partition("\nExample")[2]
        assert f"landfall {command}" in examples, command


@pytest.mark.parametrize("command", ["run", "doctor"])
def test_the_usage_shows_that_a_lone_argument_is_the_table(landfall, command):
    shown = landfall(command, "--help").stdout
    assert f"landfall {command} [OPTIONS] SOURCE TABLE " in shown
    assert f"landfall {command} [OPTIONS] TABLE " in shown


def test_bash_completes_commands_and_flags(landfall):
    script = landfall("completions", "bash").stdout

    def completed(*words):
        ask = f"COMP_WORDS=({' '.join(words)}); COMP_CWORD={len(words) - 1}; "
        ask += f"_landfall landfall {words[-1]} {words[-2]}; echo ${{COMPREPLY[@]}}"
        return subprocess.check_output(["bash"], input=script + ask, text=True).split()

    assert completed("landfall", "sta") == ["status"]
    assert completed("landfall", "status", "--ma") == ["--max-age"]


@pytest.mark.parametrize("shell", ["zsh", "fish", "elvish", "powershell"])
def test_other_shells_get_a_script_with_the_flags(landfall, shell):
    assert "no-listing" in landfall("completions", shell).stdout


def test_options_lists_all_that_the_manual_does(landfall):
    page = (CHECKOUT / "docs/options.md").read_text()
    documented = set(re.findall(r"^\| `([^`]+)` \|", page, re.MULTILINE))
    listed = options(landfall)
    aliases = {alias for option in listed.values() for alias in option["aliases"]}
    assert set(listed) | aliases == documented
    assert listed["paused"] == {
        "name": "paused",
        "default": "false",
        "meaning": "Load nothing. Notifications wait in the event cache.",
        "section": "Batches",
        "aliases": [],
        "for_streams": True,
        "for_flows": True,
    }
    assert not listed["sep"]["for_flows"] and not listed["query"]["for_streams"]


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("schema", "schema"),
        ("cloudFiles.MAXFILEAGE", "maxFileAge"),
        ("delimiter", "sep"),
        ("expect.positive", "expect.NAME"),
        ("cleanSource", "cleanSource"),
        ("multiLine", "multiLine"),
    ],
)
def test_a_name_in_any_spelling_picks_one_option(landfall, given, name):
    assert list(options(landfall, given)) == [name]


def test_a_word_picks_the_options_that_mention_it(landfall):
    found = options(landfall, "CSV")
    assert {"sep", "header"} < set(found) and "rowTag" not in found
    assert "`maxFileAge`" in landfall("options", "maxFileAeg", status=USAGE).stderr


def test_options_are_wrapped_to_the_terminal(landfall):
    _, shown = on_a_terminal(landfall, "options", columns=60)
    assert max(map(len, shown.splitlines())) <= 60
    assert shown.split() == landfall("options").stdout.split()
