// SPDX-License-Identifier: GPL-2.0-only
/*
 * The archive for a bug report. Each member is written to memory by a function of its own. One that
 * fails is listed as missing, and the report goes on: a host that needs a report is not well.
 */
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "base/array.h"
#include "base/file.h"
#include "base/tarball.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/output.h"
#include "history/anonymise.h"
#include "history/history.h"
#include "host/describe.h"
#include "host/unit_log.h"
#include "report/config.h"
#include "report/json.h"
#include "report/pack.h"

#define FORMAT_VERSION 1
#define FOLDER "kvmsched-report"
#define DEFAULTS_PATH "etc/default/kvmsched"
#define HISTORY_S 3600
#define MAX_LOG_LINES 50000 /* A dump has up to about a thousand. */

struct report {
	const struct arguments *args;
	struct redactor redactor;
	struct snapshot snapshot;
	int survey_err;
	struct excerpt history;
	struct tarball tarball;
	json_t *missing;

	/* Of the member that is being written. */
	FILE *out;
	const char *gap; /* why all or a part of it is missing; it quotes nothing of the host's */
};

static void report_free(struct report *report)
{
	redactor_free(&report->redactor);
	snapshot_free(&report->snapshot);
	free(report->history.bytes);
	tarball_free(&report->tarball);
	json_decref(report->missing);
}

static int write_json(struct report *report, char *document)
{
	if (!document)
		return -ENOMEM;
	fprintf(report->out, "%s\n", document);
	free(document);
	return 0;
}

static int write_status(struct report *report)
{
	const int err = anonymise_daemon(&report->redactor, &report->snapshot.daemon);

	if (!report->snapshot.has_daemon)
		report->gap = "no daemon answers";
	return err ?: write_json(report, report_status_json(&report->snapshot));
}

static int write_vms(struct report *report)
{
	if (report->survey_err)
		return report->survey_err;
	if (report->snapshot.nr_denied && geteuid() != 0)
		report->gap = "only root can see the VMs of other users";
	return write_json(report, report_vms_json(&report->snapshot));
}

static int anonymise(struct snapshot *snapshot, void *redactor)
{
	return anonymise_host(redactor, snapshot) ?: anonymise_daemon(redactor, &snapshot->daemon);
}

static int write_history(struct report *report)
{
	const char *path = report->args->history ?: HISTORY_DEFAULT_PATH;
	AUTO(history_close) struct history history = { 0 };
	struct excerpt *excerpt = &report->history;
	int err = access(path, R_OK) ? -errno : history_open_to_read(&history, path);

	err = err ?: history_excerpt(&history, HISTORY_S, anonymise, &report->redactor, excerpt);
	if (err == -ENOENT || err == -ENODATA)
		report->gap = "nothing has been recorded; 'kvmsched record' keeps a history";
	else if (err == -EIO || err == -EPROTO || err == -EBADMSG)
		report->gap = "the file is damaged, or is no history that this kvmsched reads";
	else if (!err && excerpt->nr_left_out)
		report->gap = "some snapshots are damaged";
	if (!err)
		fwrite(excerpt->bytes, 1, excerpt->size, report->out);
	return err;
}

/* The settings as they are understood, which leaves out the file's comments. */
static int write_config(struct report *report)
{
	static const enum redact_kind kinds[NR_RULE_KINDS] = {
		[RULE_BY_NAME] = REDACT_VM,	  [RULE_BY_VMID] = REDACT_ID,
		[RULE_BY_CGROUP] = REDACT_CGROUP, [RULE_BY_TAG] = REDACT_TEXT,
		[RULE_BY_UUID] = REDACT_ID,	  [RULE_BY_SERVICE] = REDACT_CGROUP
	};
	const char *given = report->args->config_path;
	struct redactor *redactor = &report->redactor;
	AUTO_FREE char *path =
		given ? redact(redactor, REDACT_TEXT, given) : strdup(CONFIG_DEFAULT_PATH);
	AUTO(config_free) struct config config = { 0 };
	struct config_errors errors;
	int err = path ? 0 : -ENOMEM;

	if (config_read_in_time(given, &config, &errors))
		report->gap =
			"the file cannot be read or has mistakes; see 'kvmsched check-config'";
	array_for_each(rule, config.rules, config.nr_rules)
		err = err ?: redact_string(redactor, kinds[rule->kind], &rule->pattern) ?: redact_string(redactor, REDACT_TEXT, &rule->file);
	/* An error quotes its line, unless it concerns the whole file. */
	array_for_each(error, errors.items, errors.nr)
		err = err
			      ?: redact_buffer(redactor, error->line ? REDACT_TEXT : REDACT_NEVER,
					       error->message, sizeof(error->message)) ?: redact_buffer(redactor, REDACT_TEXT, error->file, sizeof(error->file));
	err = err
		      ?: redact_buffer(redactor, REDACT_ADDRESS, config.listen.text,
				       sizeof(config.listen.text));
	return err ?: write_json(report, report_config_json(path, &config, &errors));
}

/* With blanks between the arguments, from malloc(); or NULL. */
static char *read_command_line(const char *root, pid_t pid)
{
	AUTO_CLOSE int fd = file_open_dir(AT_FDCWD, "%s/proc/%d", root, pid);
	char *text = NULL;
	size_t size = 0;

	file_read(fd, "cmdline", &text, &size);
	for (size_t i = 0; i + 1 < size; i++)
		text[i] = text[i] ?: ' ';
	return text;
}

static void write_options_of(struct report *report, const char *whose, const char *options)
{
	fprintf(report->out, "%s: ", whose);
	redact_options(&report->redactor, options, report->out);
	fputc('\n', report->out);
}

static int write_options(struct report *report)
{
	static const char *const variables[] = { "KVMSCHED_OPTIONS", "KVMSCHED_GUEST_OPTIONS",
						 "KVMSCHED_RECORD_OPTIONS",
						 "KVMSCHED_METRICS_OPTIONS" };
	const struct snapshot *snapshot = &report->snapshot;
	AUTO_CLOSE int root_fd = file_open_dir(AT_FDCWD, "%s", report->args->root);
	AUTO_FREE char *running = read_command_line(report->args->root, snapshot->daemon.pid);
	AUTO_FREE char *defaults = NULL;
	const int err = root_fd < 0 ? root_fd : file_read(root_fd, DEFAULTS_PATH, &defaults, NULL);

	if (snapshot->has_daemon && running)
		write_options_of(report, "the daemon", strstr(running, " --") ?: "");
	for (char *rest = defaults, *line; (line = strsep(&rest, "\n"));)
		array_for_each(variable, variables, ARRAY_SIZE(variables)) {
			const char *after = text_after(line + strspn(line, " \t"), *variable);

			if (after && *after == '=')
				write_options_of(report, *variable, after + 1);
		}
	if (err && err != -ENOENT)
		report->gap = "/" DEFAULTS_PATH " cannot be read";
	return 0;
}

static const char *message_of(const struct unit_log_entry *entry)
{
	return text_after(entry->message, "kvmsched: ") ?: entry->message;
}

static void learn_log_entry(const struct unit_log_entry *entry, void *redactor)
{
	redact_learn_log_line(redactor, message_of(entry));
}

static void write_log_entry(const struct unit_log_entry *entry, void *context)
{
	struct report *report = context;

	fprintf(report->out, "%s %s[%d]: ", when_format_utc(entry->at).text,
		entry->pid == 1 ? "systemd" : "kvmsched", entry->pid);
	redact_log_line(&report->redactor, message_of(entry), report->out);
	fputc('\n', report->out);
}

static int write_log(struct report *report)
{
	int result;

	unit_log_read(report->args->root, MAX_LOG_LINES, learn_log_entry, &report->redactor);
	result = unit_log_read(report->args->root, MAX_LOG_LINES, write_log_entry, report);
	if (result == -ENOENT && geteuid() != 0)
		report->gap = "there is no journal that this user may read; run as root";
	else if (result == -ENOENT)
		report->gap = "there is no journal; the log went to the daemon's standard error";
	else if (result == 0)
		report->gap =
			"the journal has no line of kvmsched's; outside systemd, the log goes "
			"to the daemon's standard error";
	else if (result == MAX_LOG_LINES)
		report->gap = "the oldest lines are left out";
	return result > 0 ? 0 : result ?: -ENODATA;
}

static int write_command_lines(struct report *report)
{
	array_for_each(vm, report->snapshot.vms, report->snapshot.nr_vms) {
		AUTO_FREE char *raw = read_command_line(report->args->root, vm->pid);
		AUTO_FREE char *escaped = text_escaped(raw ?: "");

		if (!raw || !escaped)
			report->gap = "the command lines of some VMs cannot be read";
		fprintf(report->out, "%d: %s\n", vm->pid, escaped ?: "");
	}
	return report->survey_err;
}

static int write_manifest(struct report *report)
{
	const struct excerpt *history = &report->history;
	json_auto_t *manifest =
		json_pack("{s:i, s:s, s:s, s:b, s:o, s:O}", "format", FORMAT_VERSION, "kvmsched",
			  KVMSCHED_VERSION, "at", when_format_utc(report->tarball.at).text, "names",
			  report->args->names, "history",
			  history->bytes ? json_pack("{s:s, s:s, s:i}", "from",
						     when_format_utc(history->first_at).text, "to",
						     when_format_utc(history->last_at).text,
						     "snapshots", history->nr_snapshots)
					 : json_null(),
			  "missing", report->missing);

	return write_json(report, json_dumps(manifest, JSON_INDENT(2)));
}

/* Those that know VMs come first, so that a name gets a VM's stand-in wherever else it occurs. */
static const struct member {
	const char *name;
	int (*write)(struct report *report);
	int (*describe)(const char *root, FILE *out); /* in place of that */
	const char *if_absent;
	bool needs_names;
} members[] = {
	{ "vms.json", .write = write_vms },
	{ "command-lines.txt", .write = write_command_lines, .needs_names = true },
	{ "history.db", .write = write_history },
	{ "config.json", .write = write_config },
	{ "options.txt", .write = write_options },
	{ "log.txt", .write = write_log },
	{ "status.json", .write = write_status },
	{ "kernel.txt", .describe = describe_kernel },
	{ "kernel-config.txt", .describe = describe_kernel_config,
	  .if_absent = "the kernel's configuration is in none of /proc, /boot and /lib/modules" },
	{ "kernel-cmdline.txt", .describe = describe_kernel_cmdline },
	{ "topology.txt", .describe = describe_topology },
	{ "kvm.txt", .describe = describe_kvm, .if_absent = "KVM's modules are not loaded" },
	{ "manifest.json", .write = write_manifest },
};

/* Fails only without memory. */
static int add_member(struct report *report, const struct member *member)
{
	AUTO_FREE char *bytes = NULL;
	size_t size;
	int err;

	report->gap = NULL;
	report->out = open_memstream(&bytes, &size);
	if (!report->out)
		return -ENOMEM;
	err = member->write ? member->write(report)
			    : member->describe(report->args->root, report->out);
	if (ferror(report->out) | fclose(report->out) || err == -ENOMEM)
		return -ENOMEM;
	if (err && !report->gap)
		report->gap = (err == -ENOENT ? member->if_absent : NULL) ?: strerror(-err);
	if (report->gap) {
		log_warning("%s is %s: %s", member->name, err ? "missing" : "incomplete",
			    report->gap);
		report->missing =
			append(report->missing, json_pack("{s:s, s:b, s:s}", "file", member->name,
							  "partly", !err, "why", report->gap));
	}
	if (err)
		return 0;
	return tarball_add(&report->tarball,
			   (struct tarball_member){ member->name, TAKE(bytes), size });
}

static int gather(struct report *report)
{
	const struct arguments *args = report->args;
	int err = args->names ? 0 : redactor_arm(&report->redactor);

	report->survey_err = observe_once(args, &report->snapshot);
	/* A quota without its path still has its cgroup's id. */
	observe_quota_paths(args->root, &report->snapshot);
	err = err ?: anonymise_host(&report->redactor, &report->snapshot);
	array_for_each(member, members, ARRAY_SIZE(members))
		if (!err && (args->names || !member->needs_names))
			err = add_member(report, member);
	return err ? output_no_memory() : 0;
}

static int save(const struct report *report, const char *path)
{
	const bool to_stdout = strcmp(path, "-") == 0;
	const char *place = to_stdout ? "standard output" : path;
	int err;

	/* A file that outgrows its limit is then a full disk like any other. */
	signal(SIGXFSZ, SIG_IGN);
	err = to_stdout ? tarball_write(&report->tarball, STDOUT_FILENO)
			: tarball_save(&report->tarball, path);
	if (err) {
		log_error("cannot write %s: %s", place,
			  err == -EEXIST ? "it exists; remove it, or choose another --output"
					 : strerror(-err));
		return err;
	}
	log_info("wrote the report to %s, and sent nothing", place);
	if (report->args->names)
		log_warning("it holds the names, addresses and command lines of VMs, and a command "
			    "line may hold a password");
	else
		log_info("names and addresses in it are replaced by stand-ins, such as vm1");
	log_info("look through it, and then report the bug wherever you got kvmsched");
	return 0;
}

int command_report(const struct arguments *args)
{
	AUTO(report_free)
	struct report report = { .args = args,
				 .tarball = { .folder = FOLDER, .at = time(NULL) },
				 .missing = json_array() };
	char usual_path[64];

	if (args->output && strcmp(args->output, "-") == 0 && isatty(STDOUT_FILENO)) {
		log_error("an archive is not for a terminal; redirect the output to a file");
		return EXIT_USAGE;
	}
	strftime(usual_path, sizeof(usual_path), FOLDER "-%Y%m%dT%H%M%SZ.tar.gz",
		 gmtime(&report.tarball.at));
	return gather(&report) ?: save(&report, args->output ?: usual_path);
}
