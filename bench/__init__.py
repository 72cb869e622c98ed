# SPDX-License-Identifier: GPL-2.0-only
"""Compares kvmsched with the default scheduler, on real guests and in one boot."""
