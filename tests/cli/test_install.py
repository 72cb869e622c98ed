# SPDX-License-Identifier: GPL-2.0-only
"""What the build hands out: `make install`, the packages and the arm64 program."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from lab.archive import Archive

TOP = Path(__file__).parents[2]
RESTART_DAEMONS = TOP / "scripts/restart-daemons"
EM_AARCH64 = 183
# The upstream versions in Ubuntu 24.04. A package that was renamed for 64-bit times, as
# libelf1t64 was, provides its old name on 64-bit machines.
UBUNTU_24 = {"libc6": "2.39", "libelf1": "0.190", "libexpat1": "2.6.1", "libinih1": "55",
             "libjansson4": "2.14", "libmicrohttpd12": "1.0.0", "libncursesw6": "6.4",
             "libsqlite3-0": "3.45.1", "libsystemd0": "255.4", "libtinfo6": "6.4",
             "zlib1g": "1:1.3"}


def run(*args, **options):
    done = subprocess.run(args, capture_output=True, text=True, timeout=1800, cwd=TOP, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files(top):
    return {str(path.relative_to(top)) for path in top.rglob("*") if path.is_file()}


def test_install_stays_within_destdir_and_prefix(tmp_path):
    staging = tmp_path / "a stage"
    where = [f"DESTDIR={staging}", "PREFIX=/opt/ks"]
    run("make", "install", *where)
    prefix = staging / "opt/ks"
    assert files(tmp_path) == {f"a stage/opt/ks/{name}" for name in files(prefix)}
    assert files(prefix) >= {"share/man/man8/kvmsched.8", "share/man/man5/kvmsched.conf.5",
                             "share/bash-completion/completions/kvmsched",
                             "lib/tmpfiles.d/kvmsched.conf"}
    assert run(prefix / "bin/kvmsched", "--version").startswith("kvmsched ")
    for name in ("kvmsched", "kvmsched-guest", "kvmsched-hint@", "kvmsched-record",
                 "kvmsched-metrics"):
        unit = (prefix / f"lib/systemd/system/{name}.service").read_text()
        assert "\nExecStart=/opt/ks/bin/kvmsched " in unit and "@BINDIR@" not in unit

    run("make", "uninstall", *where)
    assert not files(tmp_path)


def test_a_compiler_may_have_several_words():
    def configure(compiler):
        return subprocess.run(["scripts/configure"], cwd=TOP, capture_output=True, text=True,
                              env=os.environ | {"CC": compiler})

    wrapped = configure("env 'A=b c' cc -O1")
    assert wrapped.returncode == 0 and wrapped.stdout == configure("cc").stdout
    broken = configure("env no-such-cc")
    assert broken.returncode == 1 and "'env no-such-cc' does not run" in broken.stderr


def test_a_warning_fails_only_make_test_and_no_earlier_object_hides_it(tmp_path):
    def make(*args):
        return subprocess.run(["make", *args], cwd=tmp_path, capture_output=True, text=True, env={
            name: value for name, value in os.environ.items()
            if name not in ("WERROR", "MAKEFLAGS", "MAKELEVEL")})

    for name in ("mk", "scripts", "lab", "data"):
        (tmp_path / name).symlink_to(TOP / name)
    shutil.copy(TOP / "Makefile", tmp_path)
    (tmp_path / "src/bpf").mkdir(parents=True)
    for name in ("src/a.c", "src/bpf/b.bpf.c"):
        (tmp_path / name).write_text("static int unused;\n")
    assert make("build/config.mk").returncode == 0
    # With MAKE=echo, `make test` only says what it would make.
    steps = [line.split() for line in make("test", "MAKE=echo").stdout.splitlines()]
    assert steps and all("WERROR=-Werror" in step for step in steps)
    for target in ("obj/src/a.o", "sanitized/src/a.o", "fuzz/src/a.o", "bpf/b.bpf.o"):
        lax = make(f"build/{target}")
        assert lax.returncode == 0 and "warning:" in lax.stderr
        for _ in range(2):
            strict = make(f"build/{target}", "WERROR=-Werror")
            assert strict.returncode and "error:" in strict.stderr

    (tmp_path / "src/a.c").write_text("int used;\n")
    assert "src/a.c" in make("build/obj/src/a.o", "WERROR=-Werror").stdout
    assert "src/a.c" not in make("build/obj/src/a.o", "WERROR=-Werror").stdout


@pytest.fixture(scope="module")
def package():
    run("make", "deb", "deps-package-test")
    [path] = TOP.glob("build/kvmsched_*.deb")
    return path


@pytest.fixture
def package_of_debian_12(package):
    if "VERSION_CODENAME=bookworm" not in Path("/etc/os-release").read_text():
        pytest.skip("only a package that is built on Debian 12 suits the later releases too")
    return package


@pytest.mark.parametrize("suite", ["bookworm", "trixie"], ids=["proxmox-8", "proxmox-9"])
def test_apt_can_satisfy_the_package_without_backports(package_of_debian_12, suite):
    assert "kvmsched" in Archive(suite).closure([str(package_of_debian_12)])


def test_ubuntu_24_has_what_the_package_depends_on(package_of_debian_12):
    for dependency in run("dpkg-deb", "--field", package_of_debian_12, "Depends").split(","):
        name, least = re.fullmatch(r"(\S+)(?: \(>= (.*)\))?", dependency.strip()).groups("0")
        run("dpkg", "--compare-versions", UBUNTU_24[name], "ge", least)


def test_the_package_is_clean_and_of_this_version(package, tmp_path):
    run("lintian", "--fail-on", "error,warning", package)
    run("dpkg-deb", "--raw-extract", package, tmp_path)
    version = re.search(r"^Version: (.*)", (tmp_path / "DEBIAN/control").read_text(), re.M)[1]
    assert run(tmp_path / "usr/bin/kvmsched", "--version").split() == ["kvmsched", version]
    assert (tmp_path / "DEBIAN/conffiles").read_text().split() == ["/etc/default/kvmsched",
                                                                   "/etc/kvmsched.conf"]


def test_only_the_checking_script_restarts_the_daemons(package):
    postinst = run("dpkg-deb", "--info", package, "postinst")
    assert RESTART_DAEMONS.read_text().strip() in postinst
    assert re.findall(r"deb-systemd-invoke (.*) >", postinst) == [
        "try-restart 'kvmsched-metrics.service' 'kvmsched-record.service'"]
    assert "preinst" not in run("dpkg-deb", "--info", package)


@pytest.mark.parametrize("text, is_restarted", [("[vm a]\nreserve = 1.5\n", True),
                                                ("[vm a]\nreserve = 1,5\n", False), (None, False)])
@pytest.mark.parametrize("option", ["--config\0", "--config="])
def test_an_upgrade_leaves_a_daemon_with_a_bad_file_alone(tmp_path, option, text, is_restarted):
    config, calls = tmp_path / "a file", tmp_path / "calls"
    calls.touch()
    if text:
        config.write_text(text)
    # It stands in for the host's daemon until its input is closed. The guest's does not run.
    with subprocess.Popen(["sh", "-c", "echo; read line", *f"{option}{config}".split("\0")],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as daemon:
        daemon.stdout.readline()
        (tmp_path / "systemctl").write_text(f"""#!/bin/sh
            case $* in
            show*kvmsched.service) echo {daemon.pid};;
            show*) echo 0;;
            *) echo "$*" >>'{calls}';;
            esac""")
        (tmp_path / "systemctl").chmod(0o755)
        done = subprocess.run(["sh", "-e", RESTART_DAEMONS], capture_output=True, text=True,
                              env={"PATH": f"{tmp_path}:{TOP}/build:/usr/bin:/bin"}, timeout=60)
    assert done.returncode == 0
    assert calls.read_text() == "try-restart kvmsched.service\n" * is_restarted
    assert ("kvmsched.service was not restarted" in done.stderr) != is_restarted


@pytest.mark.long
def test_the_rpm_has_what_the_debian_package_has(package, tmp_path):
    def query(*options):
        return run("rpm", f"--dbpath={tmp_path}/db", "--query", "--package", rpm, *options)

    def contents(top):
        """Each format has a place of its own for the licence, and only Debian's a changelog.
        Whether manual pages are compressed is up to the distribution."""
        return {re.sub("^lib/", "usr/lib/", name).removesuffix(".gz"): (top / name).stat().st_mode
                for name in files(top)
                if not re.search(r"/(copyright|changelog.gz|LICENSE)$|/\.build-id/", name)}

    run("make", "rpm")
    [rpm] = TOP.glob("build/kvmsched-*.rpm")
    run("dpkg-deb", "--extract", package, tmp_path / "deb")
    run("sh", "-c", 'mkdir "$1" && rpm2archive - <"$0" | tar -xzC "$1"', rpm, tmp_path / "rpm")
    assert contents(tmp_path / "rpm") == contents(tmp_path / "deb")

    program = tmp_path / "rpm/usr/bin/kvmsched"
    assert run(program, "--version").split() == query("--qf", "%{name} %{version}").split()
    assert RESTART_DAEMONS.read_text().strip() in query("--qf", "%{postin}")
    kept = re.findall(r"^cn (.*)", query("--qf", "[%{fileflags:fflags} %{filenames}\n]"), re.M)
    assert kept == run("dpkg-deb", "--info", package, "conffiles").split()
    required = {name.partition("(")[0] for name in query("--requires").splitlines()}
    libraries = set(re.findall(r"NEEDED +(\S+)", run("objdump", "-p", program)))
    assert required - {"/bin/sh", "config", "rpmlib", "rtld"} == libraries


@pytest.mark.long
def test_it_links_for_arm64():
    run("make", "arm64")
    header = (TOP / "build/arm64/kvmsched").read_bytes()[:20]
    assert header.startswith(b"\x7fELF") and int.from_bytes(header[18:], "little") == EM_AARCH64
