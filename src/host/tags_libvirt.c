// SPDX-License-Identifier: GPL-2.0-only
/*
 * libvirt keeps a status file for each running domain, and first writes it before QEMU is executed,
 * also for an incoming migration. The VM's name only finds the file. The pid in it is the proof.
 *
 *	<domstatus pid='7'><domain><title>Shop</title><metadata>
 *	  <kvmsched:tags xmlns:kvmsched='urn:kvmsched:1'>gold <tag>db</tag></kvmsched:tags>
 *	  <nova:instance xmlns:nova='...'>
 *	    <nova:name>shop</nova:name><nova:flavor name='m1.small'/>
 */
#include <expat.h>
#include <fnmatch.h>
#include <stdio.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "host/tag_file.h"
#include "host/tag_sources.h"

/* Expat puts this between an element's namespace and its name. */
#define NAMESPACE_END ' '
#define OURS "urn:kvmsched:1 "
#define NOVAS "http://openstack.org/xmlns/libvirt/nova/* "
/* With room for the white space around a title. */
#define RAW_TITLE_SIZE (4 * TITLE_SIZE)

enum element {
	ELEMENT_DOCUMENT,
	ELEMENT_STATUS,
	ELEMENT_DOMAIN,
	ELEMENT_METADATA,
	ELEMENT_TAGS,
	ELEMENT_TAG,
	ELEMENT_INSTANCE,
	ELEMENT_FLAVOR,
	ELEMENT_TITLE,
	ELEMENT_NOVAS_NAME,
};

static const struct {
	enum element parent;
	const char *pattern; /* for fnmatch(), with its extensions */
} elements[] = {
	[ELEMENT_STATUS] = { ELEMENT_DOCUMENT, "domstatus" },
	[ELEMENT_DOMAIN] = { ELEMENT_STATUS, "domain" },
	[ELEMENT_METADATA] = { ELEMENT_DOMAIN, "metadata" },
	[ELEMENT_TAGS] = { ELEMENT_METADATA, OURS "tags" },
	/* virsh gives children the namespace, but those who edit a domain forget it. */
	[ELEMENT_TAG] = { ELEMENT_TAGS, "?(" OURS ")tag" },
	[ELEMENT_INSTANCE] = { ELEMENT_METADATA, NOVAS "instance" },
	[ELEMENT_FLAVOR] = { ELEMENT_INSTANCE, NOVAS "flavor" },
	[ELEMENT_TITLE] = { ELEMENT_DOMAIN, "title" },
	[ELEMENT_NOVAS_NAME] = { ELEMENT_INSTANCE, NOVAS "name" },
};

struct reader {
	XML_Parser parser;
	enum element element;	 /* the innermost known one that is open */
	unsigned int nr_unknown; /* open elements within that */
	unsigned int pid;	 /* 0 unless the file gives one */
	char *flavor;
	FILE *words; /* our element's text, which Expat hands over in pieces */
	char title[RAW_TITLE_SIZE], novas_name[RAW_TITLE_SIZE];
	int err;
};

static void reader_free(struct reader *reader)
{
	XML_ParserFree(reader->parser);
	free(reader->flavor);
	if (reader->words)
		fclose(reader->words);
}

static const char *find_attribute(const char **attributes, const char *name)
{
	for (; *attributes; attributes += 2)
		if (strcmp(attributes[0], name) == 0)
			return attributes[1];
	return "";
}

static enum element find_child(enum element parent, const char *name)
{
	for (size_t i = ELEMENT_STATUS; i < ARRAY_SIZE(elements); i++)
		if (elements[i].parent == parent &&
		    fnmatch(elements[i].pattern, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
			return i;
	return ELEMENT_DOCUMENT;
}

static void add_to_title(char *title, const char *text, size_t length)
{
	strncat(title, text, lesser(length, RAW_TITLE_SIZE - 1 - strlen(title)));
}

static void on_text(void *data, const char *text, int length)
{
	struct reader *reader = data;

	if (reader->nr_unknown)
		return;
	if (reader->element == ELEMENT_TAGS || reader->element == ELEMENT_TAG)
		fwrite(text, 1, length, reader->words);
	else if (reader->element == ELEMENT_TITLE)
		add_to_title(reader->title, text, length);
	else if (reader->element == ELEMENT_NOVAS_NAME)
		add_to_title(reader->novas_name, text, length);
}

static void on_start(void *data, const char *name, const char **attributes)
{
	struct reader *reader = data;
	const enum element child =
		reader->nr_unknown ? ELEMENT_DOCUMENT : find_child(reader->element, name);

	on_text(reader, " ", 1);
	if (child == ELEMENT_DOCUMENT) {
		reader->nr_unknown++;
		return;
	}
	reader->element = child;
	if (child == ELEMENT_STATUS)
		text_match_number(find_attribute(attributes, "pid"), "", "", &reader->pid);
	if (child == ELEMENT_FLAVOR && !reader->flavor) {
		reader->flavor = strdup(find_attribute(attributes, "name"));
		if (!reader->flavor)
			reader->err = -ENOMEM;
	}
}

static void on_end(void *data, const char *name)
{
	struct reader *reader = data;

	on_text(reader, " ", 1);
	if (reader->nr_unknown)
		reader->nr_unknown--;
	else
		reader->element = elements[reader->element].parent;
}

/* libvirt writes none, and the entities in one could make a small file huge. */
static void on_doctype(void *data, const char *name, const char *system_id, const char *public_id,
		       int has_subset)
{
	const struct reader *reader = data;

	XML_StopParser(reader->parser, XML_FALSE);
}

static int parse_status(const char *xml, size_t size, pid_t pid, struct tag_list *list)
{
	/* Closing the stream writes to these two, so they have to outlive the reader. */
	AUTO_FREE char *words = NULL;
	size_t length;
	AUTO(reader_free) struct reader reader = { 0 };
	int err;

	reader.parser = XML_ParserCreateNS(NULL, NAMESPACE_END);
	reader.words = open_memstream(&words, &length);
	if (!reader.parser || !reader.words)
		return -ENOMEM;
	XML_SetUserData(reader.parser, &reader);
	XML_SetElementHandler(reader.parser, on_start, on_end);
	XML_SetCharacterDataHandler(reader.parser, on_text);
	XML_SetStartDoctypeDeclHandler(reader.parser, on_doctype);
	if (XML_Parse(reader.parser, xml, size, XML_TRUE) != XML_STATUS_OK || !reader.pid)
		return -EBADMSG;
	if (reader.err || fflush(reader.words) || ferror(reader.words))
		return -ENOMEM;
	if ((pid_t)reader.pid != pid)
		return 0;

	tag_list_offer_title(list, reader.title);
	tag_list_offer_title(list, reader.novas_name);
	err = tag_list_add_words(list, words);
	if (!err && reader.flavor && *reader.flavor)
		err = tag_list_add_pair(list, "flavor", reader.flavor);
	return err;
}

int tags_from_libvirt(int root_fd, const struct tags_query *query, struct tag_list *list)
{
	AUTO_CLOSE int dir_fd = -1;
	AUTO_FREE char *xml = NULL;
	size_t size;
	int err;

	if (strchr(query->name, '/'))
		return 0;
	dir_fd = file_open_dir(root_fd, "run/libvirt/qemu");
	if (dir_fd < 0)
		return dir_fd;
	err = tag_file_read(dir_fd, &xml, &size, "%s.xml", query->name);
	/* The file is there for as long as the domain runs, so this VM is not the system's. */
	if (err == -ENOENT || err == -ENAMETOOLONG)
		return 0;
	return err ?: parse_status(xml, size, query->pid, list);
}
