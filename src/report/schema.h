/* SPDX-License-Identifier: GPL-2.0-only */
/* The version of every JSON document. A new field does not change it. */
#pragma once

#define REPORT_SCHEMA 1
