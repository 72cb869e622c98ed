# SPDX-License-Identifier: GPL-2.0-only
# The counterpart of debian/. `make rpm` builds it.

%global units kvmsched.service kvmsched-guest.service kvmsched-metrics.service kvmsched-record.service

Name:           kvmsched
Version:        0.2.0
Release:        1%{?dist}
Summary:        vCPU-aware CPU scheduler for KVM hosts
License:        GPL-2.0-only
Source0:        kvmsched-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

# scripts/configure makes its dnf command from these lines, so each names one package.
BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  pkgconf-pkg-config
BuildRequires:  clang >= 16
BuildRequires:  llvm
BuildRequires:  bpftool
BuildRequires:  libbpf-devel >= 2:1.4
BuildRequires:  expat-devel
BuildRequires:  inih-devel
BuildRequires:  jansson-devel
BuildRequires:  libmicrohttpd-devel
BuildRequires:  ncurses-devel
BuildRequires:  sqlite-devel
BuildRequires:  systemd-devel
BuildRequires:  zlib-devel

%description
kvmsched keeps a virtual machine's vCPUs on different CPUs and runs them at
the same time, gives a spinning vCPU's time to the one that it waits for, and
enforces cgroup weights and quotas. It loads into a stock kernel through
sched_ext; on other kernels it steers vCPUs by their affinity. Its commands
top, doctor, capacity and metrics show why a guest waits, under any scheduler.

Installing the package starts nothing.

%prep
%setup -q

%build
%make_build

%install
%make_install PREFIX=%{_prefix}
rm -r %{buildroot}%{_datadir}/doc/kvmsched/examples
cp -r data/etc %{buildroot}%{_sysconfdir}

# Taking over a host's scheduling is its operator's decision, so no preset is applied, as systemd's
# macros would do. An upgrade restarts what runs. rpm appends the script that does so for the daemons.
%post -f scripts/restart-daemons
[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload || true
[ "$1" -gt 1 ] || exit 0
systemctl try-restart kvmsched-metrics.service kvmsched-record.service || true

# Once the program is gone, nothing can give the host back. Hint files stay, since VMs may have
# them, and so does the history. rpm has no purge, so this is the last chance to disable the units.
%preun
if [ "$1" -eq 0 ]; then
	systemctl --no-reload --quiet disable %{units} kvmsched-hint@.service || true
	if [ -d /run/systemd/system ]; then
		systemctl stop %{units} 'kvmsched-hint@*.service' || true
	fi
	# For a daemon that was started by hand, and killed.
	%{_bindir}/kvmsched restore || true
fi

%postun
if [ "$1" -eq 0 ] && [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi

%files
%license LICENSE
%config(noreplace) %{_sysconfdir}/kvmsched.conf
%config(noreplace) %{_sysconfdir}/default/kvmsched
%{_bindir}/kvmsched
%{_prefix}/lib/systemd/system/kvmsched*.service
%{_prefix}/lib/tmpfiles.d/kvmsched.conf
%{_datadir}/bash-completion/completions/kvmsched
%doc %{_datadir}/doc/kvmsched
%{_mandir}/man5/kvmsched.conf.5*
%{_mandir}/man8/kvmsched.8*
