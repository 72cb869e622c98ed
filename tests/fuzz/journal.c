// SPDX-License-Identifier: GPL-2.0-only
/* What is read from a journal can be written, and reads the same again. */
#include "backend/affinity/journal.h"

#include "fuzz.h"

/* No fuzzer would guess them. */
static char *with_checksums(const uint8_t *data, size_t size)
{
	AUTO_FREE char *lines = terminated(data, size);
	char *text, *rest;
	FILE *out = open_memstream(&text, &size);

	for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		uint32_t sum = 2166136261;

		for (const char *c = line; *c; c++)
			sum = (sum ^ (unsigned char)*c) * 16777619;
		fprintf(out, "%s %08x\n", line, sum);
	}
	fclose(out);
	return text;
}

static void read_and_write(const char *text, size_t size)
{
	AUTO(journal_free) struct journal first = { 0 }, second = { 0 };
	AUTO_FREE char *written = NULL, *again = NULL;

	if (journal_parse(text, size, &first))
		return;
	written = journal_format(&first);
	assert(journal_parse(written, strlen(written), &second) == 0);
	again = journal_format(&second);
	assert(strcmp(written, again) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = with_checksums(data, size);

	read_and_write((const char *)data, size);
	read_and_write(text, strlen(text));
	return 0;
}
