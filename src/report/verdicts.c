// SPDX-License-Identifier: GPL-2.0-only
#include "report/verdicts.h"

#include "base/array.h"
#include "report/doctor.h"
#include "report/pack.h"
#include "stats/names.h"

static json_t *pack_culprit(const struct culprit *culprit)
{
	json_t *object = json_object();

	object = put(object, "kind", json_string(culprit->kind));
	object = put(object, "name", pack_text(culprit->name));
	if (culprit->pid)
		object = put(object, "pid", json_integer(culprit->pid));
	if (culprit->vm)
		object = put_aliases(object, culprit->vm);
	if (!culprit->cgroup)
		return object;
	object = put(object, "quota_us", pack_u64(culprit->cgroup->quota_us));
	return put(object, "period_us", pack_u64(culprit->cgroup->period_us));
}

static json_t *pack_finding(const struct finding *finding)
{
	json_t *object = json_object();

	object = put(object, "id", json_string(finding_names[finding->id]));
	object = put(object, "severity", json_string(severity_names[finding->severity]));
	object = put(object, "vm", pack_text(finding->vm->identity.name));
	object = put(object, "pid", json_integer(finding->vm->pid));
	object = put_aliases(object, finding->vm);
	object = put(object, "loss", json_real(finding->loss));
	object = put(object, "evidence", pack_text(finding->evidence));
	object = put(object, "culprit", pack_culprit(&finding->culprit));
	object = put(object, "advice", pack_text(finding->advice));
	object = put(object, "ignored", json_boolean(finding->is_ignored));
	object = put(object, "meant", json_boolean(finding->is_meant));
	return put(object, "change", pack_text(finding->command));
}

static json_t *pack_lapses(const struct lapses *lapses)
{
	json_t *list = json_array();

	array_for_each(lapse, lapses->items, lapses->nr)
		list = append(list,
			      json_pack("{s:s, s:s, s:o, s:s}", "id", lapse_names[lapse->id],
					"severity", severity_names[SEVERITY_WARNING], "evidence",
					pack_text(lapse->evidence), "advice", lapse->advice));
	return list;
}

static json_t *pack_prospect(struct prospect prospect)
{
	const char *reason = prospect.why_usable;
	json_t *reasons = reason ? json_pack("[s]", reason) : json_array();

	for (size_t i = 0; !reason && i < prospect.obstacles->nr; i++)
		reasons = append(reasons, pack_text(prospect.obstacles->texts[i]));
	return json_pack("{s:s, s:b, s:o, s:s?}", "name", prospect.backend, "usable",
			 reason != NULL, "reasons", reasons, "risk", prospect.risk);
}

char *report_doctor_json(const struct snapshot *snapshot, const struct diagnosis *diagnosis)
{
	json_t *document = new_document(), *findings = json_array(), *omissions = json_array();

	array_for_each(finding, diagnosis->findings, diagnosis->nr_findings)
		findings = append(findings, pack_finding(finding));
	array_for_each(omission, diagnosis->omissions, diagnosis->nr_omissions)
		omissions = append(omissions,
				   json_pack("{s:s, s:o, s:s}", "id", finding_names[omission->id],
					     "vms", pack_u64(omission->nr_vms), "reason",
					     omission->why_not));

	document = put_time(document, snapshot);
	document = put(document, "vms", pack_u64(diagnosis->nr_vms));
	document = put(document, "summary", json_string(report_summary(snapshot, diagnosis).text));
	document = put(document, "denied_processes", pack_u64(snapshot->nr_denied));
	document = put(document, "findings", findings);
	document = put(document, "not_in_force", pack_lapses(&diagnosis->lapses));
	document = put(document, "checked",
		       pack_names(diagnosis->checked, finding_names, NR_FINDINGS));
	document = put(document, "not_checked", json_string(DOCTOR_NOT_CHECKED));
	document = put(document, "unavailable", omissions);
	document =
		put(document, "backends",
		    json_pack("[o, o]", pack_prospect(report_prospect(snapshot, diagnosis, true)),
			      pack_prospect(report_prospect(snapshot, diagnosis, false))));
	return finish_document(document);
}
