// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/absences.h"

#include <string.h>

#include "base/array.h"
#include "sched/terms.h"

bool absences_add(struct absences *absences, const char *name,
		  const struct reservation *reservation, int64_t now_ms)
{
	struct absence absence = { .reservation = *reservation, .until_ms = now_ms + ABSENCE_MS };

	if (!reservation->granted || !*name)
		return false;
	absence.name = strdup(name);
	if (absence.name && !ARRAY_APPEND(absences->items, absences->nr, absence))
		return true;
	free(absence.name);
	return false;
}

void absences_claim(struct absences *absences, const char *name, struct reservation *reservation)
{
	array_for_each(absence, absences->items, absences->nr) {
		const unsigned int amount =
			lesser(absence->reservation.granted,
			       excess(reservation->asked, reservation->granted));

		if (!amount || strcmp(absence->name, name) != 0)
			continue;
		absence->reservation.granted -= amount;
		reservation->granted += amount;
	}
}

void absences_expire(struct absences *absences, int64_t now_ms)
{
	size_t nr_kept = 0;

	array_for_each(absence, absences->items, absences->nr) {
		/* One that is absent gains nothing. */
		absence->reservation.asked = absence->reservation.granted;
		if (absence->reservation.granted && now_ms < absence->until_ms)
			absences->items[nr_kept++] = *absence;
		else
			free(absence->name);
	}
	absences->nr = nr_kept;
}

void absences_free(struct absences *absences)
{
	absences_expire(absences, INT64_MAX);
	free(absences->items);
}
