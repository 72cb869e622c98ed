# SPDX-License-Identifier: GPL-2.0-only
"""Faults for a host with busy guests, and the checks that follow each. See docs/lab.md."""
