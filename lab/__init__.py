# SPDX-License-Identifier: GPL-2.0-only
"""A KVM host with guests, on any machine. See docs/lab.md."""
