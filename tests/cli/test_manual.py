# SPDX-License-Identifier: GPL-2.0-only
"""The man pages, the completion and the shipped configuration say what the program does."""

import json
import re
import subprocess
from pathlib import Path

import pytest

TOP = Path(__file__).parents[2]
KVMSCHED = TOP / "build/kvmsched"
CONFIG = TOP / "data/etc/kvmsched.conf"


def output(*args, **options):
    return subprocess.run(args, capture_output=True, text=True, timeout=60, **options).stdout


def commands():
    return re.findall(r"^  ([a-z][a-z-]*) ", output(KVMSCHED, "--help"), re.M)


def options(*command):
    return set(re.findall(r"^  (--[a-z-]+)", output(KVMSCHED, *command, "--help"), re.M))


def mechanisms():
    return re.search(r"Mechanisms: (.*)\.", output(KVMSCHED, "run", "--help"))[1].split(", ")


def entries(page, section):
    """The words of each heading in the lists of the sections that match."""
    text = (TOP / "man" / page).read_text().replace("\\\n", "").replace("\\-", "-")
    text = "".join(re.findall(rf"^\.SH {section}\n(.*?)(?=^\.SH)", text, re.M | re.S))
    return [re.findall(r"[a-z_-]+", re.sub(r"\\f.|^\.\w+", "", heading))
            for heading in re.findall(r"^\.TP\n(.*)", text, re.M)]


def test_the_man_page_has_each_command_with_its_options():
    documented = {name: {"--help", *rest} for name, *rest in entries("kvmsched.8", "COMMANDS")}
    assert "run" in documented and documented == {name: options(name) for name in commands()}
    assert ({name for name, *_ in entries("kvmsched.8", "OPTIONS")}
            == options().union(*documented.values()))
    assert [name for name, in entries("kvmsched.8", "MECHANISMS")] == mechanisms()


def check_config(path, text):
    path.write_text(text)
    return json.loads(output(KVMSCHED, "check-config", "--json", path))


def test_the_configuration_and_its_page_show_each_key_with_its_default(tmp_path):
    file = tmp_path / "conf"
    defaults = check_config(file, "")["settings"]
    assert check_config(file, CONFIG.read_text())["settings"] == defaults
    uncommented = re.sub(r"^#(?=\S)", "", CONFIG.read_text(), flags=re.M)
    assert check_config(file, uncommented)["valid"]
    assert check_config(file, uncommented.partition("[vm ")[0])["settings"] == defaults

    errors = check_config(file, "[global]\nzzzzzzzz = 1\n[vm a]\nzzzzzzzz = 1\n")["errors"]
    keys = {key for error in errors
            for key in error["message"].partition("choose from ")[2].split(", ")}
    assert set(re.findall(r"^(\w+) =", uncommented, re.M)) == keys
    assert {key for key, *_ in entries("kvmsched.conf.5", r"[^\n]*SECTION[^\n]*")} == keys


def complete(*words, cwd=None):
    script = ('. "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _kvmsched "$1"; '
              'printf "%s\\n" "${COMPREPLY[@]}"')
    return set(output("bash", "-c", script, "bash", TOP / "data/completion/kvmsched", KVMSCHED,
                      *words, cwd=cwd).splitlines()) - {""}


def test_completion_has_each_command_option_and_mechanism():
    assert complete("") == {*commands(), *options()}
    for name in commands():
        assert complete(name, "-") == options(name)
    assert complete("run", "--disable", "io,") == {f"io,{name}" for name in mechanisms()}


@pytest.mark.parametrize("words, expected", [
    (["ru"], {"run"}),
    (["run", "--backend", ""], {"auto", "scx", "affinity"}),
    (["run", "--backend", "="], {"auto", "scx", "affinity"}),
    (["run", "--backend", "=", "s"], {"scx"}),
    (["run", "--dry-run", "--ba"], {"--backend"}),
    (["run", "--config", "a"], {"a file", "a folder"}),
    (["run", "--state-dir", "a"], {"a folder"}),
    (["run", "--listen", ""], set()),
    (["check-config", "--json", "a fi"], {"a file"}),
    (["nonsense", ""], set()),
])
def test_completion_of_values(tmp_path, words, expected):
    (tmp_path / "a file").touch()
    (tmp_path / "a folder").mkdir()
    assert complete(*words, cwd=tmp_path) == expected


def pages():
    return [TOP / "README.md", TOP / "CHANGELOG.md", *TOP.glob("docs/*.md")]


def test_every_link_leads_somewhere():
    def anchors(page):
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
                for heading in re.findall(r"^#+ (.*)", page.read_text(), re.M)}

    links = [(page.name, page.parent / file if file else page, anchor) for page in pages()
             for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text())]
    assert links and [(name, target.name, anchor) for name, target, anchor in links
                      if not target.exists() or anchor and anchor not in anchors(target)] == []


def test_every_configuration_in_the_docs_is_valid(tmp_path):
    samples = [sample for page in pages()
               for sample in re.findall(r"```ini\n(.*?)```", page.read_text(), re.S)]
    # An included file is not on this machine.
    samples = [re.sub(r"^include = .*", "include = *.none", text, flags=re.M) for text in samples]
    assert samples and [text for text in samples
                        if not check_config(tmp_path / "conf", text)["valid"]] == []
