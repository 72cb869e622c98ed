// SPDX-License-Identifier: GPL-2.0-only
#include "report/redact.h"

#include <ctype.h>
#include <fcntl.h>
#include <jansson.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "stats/names.h"

#define MAX_COMM 15 /* bytes in a task's name */
#define MAX_WORD 64
/* A longer message about an exit may have been cut short, perhaps within a task's name. */
#define MAX_WHOLE_EXIT 200
#define WITHHELD "(withheld)"
#define DUMP_MARK "| " /* with which the daemon starts each line of a dump */
#define PID "\\[-?[0-9]+]"

/* Extended regular expressions. */
static const char *const forms[NR_REDACT_FORMS] = {
	[FORM_TASK] =
		"^(CPU [0-9]+/(KVM|TCG)|(fc_vcpu "
		"|crosvm_vcpu|kvm-vcpu-|vcpu|vhost-|kvm-pit/)[0-9]+|"
		"qemu(-kvm|-system-(x86|aar))?|kvm|firecracker|cloud-hyperviso(r)?|crosvm|kvmtool|"
		"call_rcu|worker|IO (mon_iothread|iothread[0-9]+)|kvm-nx-lpage-re|kvmsched|systemd|"
		"(swapper|migration|ksoftirqd|cpuhp|rcuc|rcuo[gp]|idle_inject)/[0-9]+|"
		"kworker/u?[0-9]+:[0-9]+H?|rcu_(preempt|sched)|ksmd|khugepaged|"
		"(kswapd|kcompactd)[0-9]+|sched_ext_[a-z_]+)$",
	[FORM_CGROUP] = "^(libvirt|emulator|(vcpu|iothread)[0-9]+|init\\.scope|"
			"kvmsched(-guest|-metrics|-record)?\\.service|"
			"(machine|system|user|qemu|kubepods(-burstable|-besteffort)?)(\\.slice)?)$",
	/* A number, a list of CPUs, or systemd's account of how a process ended. */
	[FORM_NUMBER] = "^(-?[0-9]+(\\.[0-9]+)?(%|[mu]?s|min|[hdKMG])?|[0-9]+([-,][0-9]{1,4})+|"
			"0x[0-9a-f]+|status=[0-9]+/[A-Z]+|code=(exited|killed|dumped))$",
	/* The groups are those of names_that_follow[]. */
	[FORM_NAME_FOLLOWS] = "(^VM |^warning: VM |busy vCPUs of )|(vCPU [0-9]+ of )|(\\[vm )|"
			      "(\\[vmid |\\[uuid )|(\\[cgroup |\\[service )|(^warning: --vm )|"
			      "(through the file )|"
			      "(listen on |server on )|(http://)|(:[0-9]+: )|( --vm[ =])|"
			      "(\\[tag )|(^service |^warning: service )",
	/* What follows a name in a line so well known that a gap in it would tell the name. */
	[FORM_TERMS] = "^ \\(pid [0-9]+\\): class [a-z]+, mechanisms o(n|ff)(, whole cores)?"
		       "(, at most [0-9.]+ CPUs)?(, no credit left)?$",
	/* The kernel's reason for an exit, which its message follows. */
	[FORM_EXIT] = "^((error: )?(the kernel|an operator) [a-z ]+: | *)"
		      "(runnable task stall|runtime error|scx_bpf_error|reenqueue limit|"
		      "rescue bandwidth overload|disabled by sysrq-S|"
		      "unregistered from (user space|BPF|the main kernel))(: | \\(|$)",
	/* The second group is the task's name. */
	[FORM_DUMP_TASK] =
		"^( [ *][A-Za-z] | +curr=| +rescue=[^ ]+ budget=[^ ]+ rescuing=)?(.*)" PID
		"( [^ ]* ?[-+][0-9]+ms| class=[^ ]+| triggered exit kind [^:]+:)?$",
	[FORM_DUMP_PLAIN] = "^((CPU [0-9]+ *:| {5,}(plan:)?)( [a-z_/]+=([-0-9a-fx/,]+|\\(n/a\\)))+|"
			    " *[A-Za-z0-9_.]+\\+0x[0-9a-f]+/0x[0-9a-f]+( \\[[a-z0-9_ ]+])?|"
			    "  (cpus|idle)_to_[a-z]+ *: [0-9a-f,]+| *SCX_EV_[A-Z_]+: +[0-9]+|-+|"
			    "Backtrace:|CPU states|Event counters|kvmsched: root)$",
	[FORM_OPTION] = "^--(vm|listen|config|history|state-dir|root|allow-core-sched|dry-run)$",
	/* Those whose values are words or numbers of ours. */
	[FORM_PUBLIC_OPTION] = "^--(backend|disable|interval|keep|max-size|duration)$",
};

/* A name lasts until the last occurrence of its end, so it gains nothing by holding that too. */
static const struct {
	enum redact_kind kind;
	const char *end; /* NULL for the end of the line */
} names_that_follow[] = {
	{ REDACT_VM, " (pid " },  { REDACT_VM, " (thread " },
	{ REDACT_VM, "]" },	  { REDACT_ID, "]" },
	{ REDACT_CGROUP, "]" },	  { REDACT_VM, " matches no " },
	{ REDACT_VM, ": " }, /* a hint file is usually named after its VM */
	{ REDACT_ADDRESS, ": " }, { REDACT_ADDRESS, "/metrics" },
	{ REDACT_TEXT, NULL }, /* a mistake in the configuration, which quotes it */
	{ REDACT_TEXT, NULL }, /* the command line by which systemd calls a transient unit */
	{ REDACT_TEXT, "]" },	  { REDACT_CGROUP, ": " },
};

static const char *const stand_in_names[NR_REDACT_KINDS] = {
	[REDACT_TEXT] = "text", [REDACT_VM] = "vm",	   [REDACT_ID] = "id",
	[REDACT_TASK] = "task", [REDACT_CGROUP] = "group", [REDACT_ADDRESS] = "address",
	[REDACT_POD] = "pod",
};

/* With the program's own, these are the words that systemd uses about a unit. */
static const char systemd_words[] =
	"Starting Started Stopping Stopped Reloading Reloaded Deactivated successfully Consumed "
	"Failed Main Control process exited result exit-code signal core-dump watchdog Watchdog "
	"timeout timed limit Killing SIGABRT SIGKILL Scheduled restart job counter Start request "
	"repeated quickly peak vCPU-aware History virtual machines kvmsched.service "
	"kvmsched-guest.service kvmsched-metrics.service kvmsched-record.service";

static bool is_armed(const struct redactor *redactor)
{
	return redactor->stand_ins;
}

static bool has_form(const struct redactor *redactor, enum redact_form form, const char *text)
{
	return regexec(&redactor->forms[form], text, 0, NULL, 0) == 0;
}

/* Steps to the next word, which excludes the punctuation around it, and returns its length. */
static size_t find_word(const char **text)
{
	size_t length;

	*text += strspn(*text, " \n([\"'.,;:)]|");
	length = strcspn(*text, " \n");
	while (length && strchr(".,;:)]\"'", (*text)[length - 1]))
		length--;
	return length;
}

static void learn_words(struct redactor *redactor, const char *text)
{
	for (size_t length; (length = find_word(&text)); text += length) {
		char word[MAX_WORD];

		/* Of a format such as "thread%s", the part before the conversion is a word. */
		text_copy(word, length < MAX_WORD ? length + 1 : 1, text);
		*strchrnul(word, '%') = '\0';
		json_object_set_new(redactor->vocabulary, word, json_true());
	}
}

/*
 * A word that stands in the program's own file is public, and each of our messages is made of such
 * words. So the vocabulary follows the messages without a list that someone would have to keep.
 * Without that file, more is replaced and nothing is given away.
 */
static void learn_vocabulary(struct redactor *redactor)
{
	AUTO_FREE char *program = NULL;
	size_t size = 0;

	file_read(AT_FDCWD, "/proc/self/exe", &program, &size);
	for (size_t at = 0; at < size; at += strlen(program + at) + 1) {
		const char *end = program + at;

		while (isprint((unsigned char)*end) || *end == '\n')
			end++;
		if (!*end)
			learn_words(redactor, program + at);
	}
	for (int err = 1; err <= EHWPOISON; err++)
		learn_words(redactor, strerror(err));
	learn_words(redactor, systemd_words);
	/* The linker may store so short a string as the end of another. */
	learn_words(redactor, mechanism_list(ALL_MECHANISMS).text);
	array_for_each(name, class_names, NR_CLASSES)
		learn_words(redactor, *name);
}

int redactor_arm(struct redactor *redactor)
{
	redactor->stand_ins = json_object();
	redactor->vocabulary = json_object();
	redactor->names = json_object();
	if (!redactor->stand_ins || !redactor->vocabulary || !redactor->names)
		return -ENOMEM;
	for (unsigned int *nr = &redactor->nr_forms; *nr < NR_REDACT_FORMS; ++*nr)
		if (regcomp(&redactor->forms[*nr], forms[*nr], REG_EXTENDED))
			return -ENOMEM;
	learn_vocabulary(redactor);
	return 0;
}

void redactor_free(struct redactor *redactor)
{
	json_decref(redactor->stand_ins);
	json_decref(redactor->vocabulary);
	json_decref(redactor->names);
	while (redactor->nr_forms)
		regfree(&redactor->forms[--redactor->nr_forms]);
	*redactor = (struct redactor){ 0 };
}

/* A name counts from its first word to its last, and is filed under the first. */
static void learn_name(struct redactor *redactor, const char *name)
{
	const size_t first = find_word(&name);
	const char *end = name;
	json_t *namesakes = json_object_getn(redactor->names, name, first);
	size_t length;

	for (const char *at = name; (length = find_word(&at)); at = end)
		end = at + length;
	if (!namesakes)
		json_object_setn_new_nocheck(redactor->names, name, first, json_object());
	json_object_setn_new_nocheck(json_object_getn(redactor->names, name, first), name,
				     end - name, json_true());
}

/* The length of the longest known name that starts at a word, or 0. */
static size_t match_name(const struct redactor *redactor, const char *text, size_t first)
{
	json_t *namesakes = json_object_getn(redactor->names, text, first), *unused;
	size_t longest = 0;
	const char *name;

	json_object_foreach(namesakes, name, unused)
		if (text_after(text, name) && strlen(name) > longest)
			longest = strlen(name);
	return longest;
}

/* The log has a name escaped and a snapshot has it raw, so the escaped form is the key. */
static const char *stand_in(struct redactor *redactor, enum redact_kind kind, const char *text)
{
	AUTO_FREE char *key = text_escaped(text);

	if (!key)
		return WITHHELD;
	if (kind == REDACT_VM || kind == REDACT_ID)
		learn_name(redactor, key);
	if (!json_object_get(redactor->stand_ins, key))
		json_object_set_new_nocheck(
			redactor->stand_ins, key,
			json_sprintf("%s%u", stand_in_names[kind], ++redactor->nr_given[kind]));
	return json_string_value(json_object_get(redactor->stand_ins, key)) ?: WITHHELD;
}

/* doctor tells units and pods by their names, so a stand-in stays recognisable as either. */
static void print_group(struct redactor *redactor, char *name, FILE *out)
{
	static const char *const suffixes[] = { ".scope", ".slice", ".service" };
	const bool is_pod =
		text_after(name, "pod") || (text_after(name, "kubepods") && strstr(name, "-pod"));
	const char *kept = "";

	if (!*name || has_form(redactor, FORM_CGROUP, name)) {
		fputs(name, out);
		return;
	}
	array_for_each(suffix, suffixes, ARRAY_SIZE(suffixes))
		if (text_ends_with(name, *suffix))
			kept = *suffix;
	name[strlen(name) - strlen(kept)] = '\0';
	fprintf(out, "%s%s", stand_in(redactor, is_pod ? REDACT_POD : REDACT_CGROUP, name), kept);
}

/* Prints what replaces so many bytes of a text. */
static void print_redacted(struct redactor *redactor, enum redact_kind kind, const char *text,
			   size_t length, FILE *out)
{
	AUTO_FREE char *part = strndup(text, length);

	if (!part) {
		fputs(WITHHELD, out);
	} else if (kind == REDACT_CGROUP) {
		for (char *rest = part; rest; fputs(rest ? "/" : "", out))
			print_group(redactor, strsep(&rest, "/"), out);
	} else if (!*part || (kind == REDACT_TASK && has_form(redactor, FORM_TASK, part))) {
		fputs(part, out);
	} else {
		fputs(stand_in(redactor, kind, part), out);
	}
}

char *redact(struct redactor *redactor, enum redact_kind kind, const char *text)
{
	AUTO_FREE char *result = NULL;
	size_t size;
	FILE *out;

	if (!is_armed(redactor) || kind == REDACT_NEVER)
		return strdup(text);
	out = open_memstream(&result, &size);
	if (!out)
		return NULL;
	print_redacted(redactor, kind, text, strlen(text), out);
	return fclose(out) ? NULL : TAKE(result);
}

int redact_buffer(struct redactor *redactor, enum redact_kind kind, char *buffer, size_t size)
{
	AUTO_FREE char *result = redact(redactor, kind, buffer);

	text_copy(buffer, size, result ?: "");
	return result ? 0 : -ENOMEM;
}

int redact_string(struct redactor *redactor, enum redact_kind kind, char **string)
{
	char *result = *string ? redact(redactor, kind, *string) : NULL;

	if (!result)
		return *string ? -ENOMEM : 0;
	free(*string);
	*string = result;
	return 0;
}

/*
 * Prints text in which no name is expected, and still keeps only numbers and public words. One that
 * is a name too gets no stand-in, since a reader who can guess the word would learn whose it is.
 */
static void print_words(struct redactor *redactor, const char *text, size_t size, FILE *out)
{
	AUTO_FREE char *copy = strndup(text, size);

	for (const char *at = copy ?: ""; *at;) {
		const char *gap = at;
		const size_t length = find_word(&at),
			     name_length = match_name(redactor, at, length);
		AUTO_FREE char *word = strndup(at, length);
		const bool is_public = word && (json_object_get(redactor->vocabulary, word) ||
						has_form(redactor, FORM_NUMBER, word));

		fwrite(gap, 1, at - gap, out);
		if (name_length > length || (name_length && is_public))
			fputs(WITHHELD, out);
		else if (is_public)
			fputs(word, out);
		else
			print_redacted(redactor, REDACT_TEXT, at, length, out);
		at += name_length ?: length;
	}
}

static const char *find_last(const char *text, const char *part)
{
	const char *last = NULL;

	for (; (text = strstr(text, part)); text++)
		last = text;
	return last;
}

static bool names_a_class(const char *terms)
{
	array_for_each(name, class_names, NR_CLASSES) {
		const char *rest = text_after(strstr(terms, "class ") + strlen("class "), *name);

		if (rest && *rest == ',')
			return true;
	}
	return false;
}

static void print_message(struct redactor *redactor, const char *line, FILE *out)
{
	regmatch_t found[1 + ARRAY_SIZE(names_that_follow)];
	const char *name, *end;
	size_t rule = 0;

	if (regexec(&redactor->forms[FORM_NAME_FOLLOWS], line, ARRAY_SIZE(found), found, 0)) {
		print_words(redactor, line, strlen(line), out);
		return;
	}
	while (found[1 + rule].rm_so < 0)
		rule++;
	name = line + found->rm_eo;
	end = names_that_follow[rule].end ? find_last(name, names_that_follow[rule].end) : NULL;
	end = end ?: name + strlen(name);

	print_words(redactor, line, found->rm_so, out);
	fwrite(line + found->rm_so, 1, found->rm_eo - found->rm_so, out);
	print_redacted(redactor, names_that_follow[rule].kind, name, end - name, out);
	if (has_form(redactor, FORM_TERMS, end) && names_a_class(end))
		fputs(end, out);
	else
		print_words(redactor, end, strlen(end), out);
}

/* The next "[PID]", or NULL. */
static const char *find_pid(const char *text)
{
	for (; (text = strchr(text, '[')); text++) {
		const size_t length = strspn(text + 1, "-0123456789");

		if (length && text[1 + length] == ']')
			break;
	}
	return text;
}

/*
 * The kernel names a task as NAME[PID] anywhere in the message of an exit. A name may hold blanks,
 * so all that could belong to it is replaced. An escape such as \x1b is one byte of it.
 */
static void print_exit_message(struct redactor *redactor, const char *text, FILE *out)
{
	const bool is_whole = strlen(text) < MAX_WHOLE_EXIT;

	for (const char *pid; (pid = find_pid(text));) {
		const char *name = pid, *end = strchr(pid, ']') + 1;

		for (int i = 0; i < MAX_COMM && name > text; i++)
			name -= name - text >= 4 && text_after(name - 4, "\\x") ? 4 : 1;
		fwrite(text, 1, name - text, out);
		print_redacted(redactor, REDACT_TASK, name, pid - name, out);
		fwrite(pid, 1, end - pid, out);
		text = end;
	}
	if (is_whole)
		fputs(text, out);
	else
		print_words(redactor, text, strlen(text), out);
}

/* Returns false, having printed nothing, if the line does not give the kernel's reason. */
static bool print_exit(struct redactor *redactor, const char *line, FILE *out)
{
	regmatch_t reason;

	if (regexec(&redactor->forms[FORM_EXIT], line, 1, &reason, 0))
		return false;
	fwrite(line, 1, reason.rm_eo, out);
	print_exit_message(redactor, line + reason.rm_eo, out);
	return true;
}

/* A name that holds a newline breaks its line in two, and the first part then has no known form. */
static void print_dump_line(struct redactor *redactor, const char *line, FILE *out)
{
	regmatch_t found[3];
	const regmatch_t *name = &found[2];

	if (has_form(redactor, FORM_DUMP_PLAIN, line)) {
		fputs(line, out);
	} else if (!regexec(&redactor->forms[FORM_DUMP_TASK], line, ARRAY_SIZE(found), found, 0)) {
		fwrite(line, 1, name->rm_so, out);
		print_redacted(redactor, REDACT_TASK, line + name->rm_so, name->rm_eo - name->rm_so,
			       out);
		fputs(line + name->rm_eo, out);
	} else if (!text_ends_with(line, ")") || !print_exit(redactor, line, out)) {
		print_words(redactor, line, strlen(line), out);
	}
}

void redact_log_line(struct redactor *redactor, const char *line, FILE *out)
{
	AUTO_FREE char *escaped = text_escaped(line);
	const char *text = escaped ?: WITHHELD;

	if (!is_armed(redactor)) {
		fputs(text, out);
	} else if (text_after(text, DUMP_MARK)) {
		fputs(DUMP_MARK, out);
		print_dump_line(redactor, text + strlen(DUMP_MARK), out);
	} else if (!print_exit(redactor, text, out)) {
		print_message(redactor, text, out);
	}
}

void redact_learn_log_line(struct redactor *redactor, const char *line)
{
	AUTO_FREE char *unused = NULL;
	size_t size;
	FILE *out = is_armed(redactor) && has_form(redactor, FORM_NAME_FOLLOWS, line)
			    ? open_memstream(&unused, &size)
			    : NULL;

	if (!out)
		return;
	redact_log_line(redactor, line, out);
	fclose(out);
}

static void print_option_value(struct redactor *redactor, const char *option, char *value,
			       FILE *out)
{
	if (!has_form(redactor, FORM_PUBLIC_OPTION, option)) {
		print_redacted(redactor,
			       strcmp(option, "--vm") == 0	 ? REDACT_VM
			       : strcmp(option, "--listen") == 0 ? REDACT_ADDRESS
								 : REDACT_TEXT,
			       value, strlen(value), out);
		return;
	}
	for (const char *item; (item = strsep(&value, ",")); fputs(value ? "," : "", out))
		print_words(redactor, item, strlen(item), out);
}

void redact_options(struct redactor *redactor, const char *options, FILE *out)
{
	AUTO_FREE char *copy = text_escaped(options);
	const char *before = "";

	if (!is_armed(redactor)) {
		fputs(copy ?: WITHHELD, out);
		return;
	}
	for (char *rest = copy, *word; (word = strsep(&rest, " =\"'"));) {
		if (!*word)
			continue;
		fputs(*before ? " " : "", out);
		if (has_form(redactor, FORM_OPTION, word) ||
		    has_form(redactor, FORM_PUBLIC_OPTION, word))
			fputs(word, out);
		else
			print_option_value(redactor, before, word, out);
		before = word;
	}
}
