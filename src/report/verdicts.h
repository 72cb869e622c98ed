/* SPDX-License-Identifier: GPL-2.0-only */
/* What doctor concludes. The JSON is as in json.h. */
#pragma once

#include "doctor/diagnosis.h"

char *report_doctor_json(const struct snapshot *snapshot, const struct diagnosis *diagnosis);
