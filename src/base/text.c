// SPDX-License-Identifier: GPL-2.0-only
#include "base/text.h"

#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static bool is_printable(uint32_t code)
{
	bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
	bool reorders = code == 0x61c || code == 0x200e || code == 0x200f ||
			(code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
	bool surrogate = code >= 0xd800 && code < 0xe000;

	return !control && !reorders && !surrogate && code <= 0x10ffff;
}

/* The bytes in the character at text, or 0 unless it is well-formed and printable. */
static size_t printable_length(const unsigned char *text)
{
	static const uint32_t lowest_code[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	size_t length;
	uint32_t code;

	if (text[0] < 0x80)
		return is_printable(text[0]);
	if (text[0] < 0xc0 || text[0] >= 0xf8)
		return 0;

	length = 2 + (text[0] >= 0xe0) + (text[0] >= 0xf0);
	code = text[0] & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3f);
	}
	return code >= lowest_code[length] && is_printable(code) ? length : 0;
}

char *text_escape(char *buffer, size_t size, const char *text)
{
	size_t used = 0;

	while (*text) {
		size_t length = printable_length((const unsigned char *)text);
		size_t needed = length ? length : strlen("\\xNN");

		if (used + needed >= size)
			break;
		if (length)
			memcpy(buffer + used, text, length);
		else
			snprintf(buffer + used, size - used, "\\x%02x", (unsigned char)*text);
		used += needed;
		text += length ? length : 1;
	}
	buffer[used] = '\0';
	return buffer;
}

void text_copy(char *buffer, size_t size, const char *text)
{
	*(char *)mempcpy(buffer, text, strnlen(text, size - 1)) = '\0';
}

const char *text_after(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);

	return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_take_number(const char **text, unsigned int *ret)
{
	const char *digit = *text;
	uint64_t number = 0;

	for (; *digit >= '0' && *digit <= '9'; digit++) {
		number = number * 10 + (*digit - '0');
		if (number > INT_MAX)
			return false;
	}
	if (digit == *text)
		return false;
	*text = digit;
	*ret = number;
	return true;
}

bool text_match_number(const char *text, const char *prefix, const char *suffix, unsigned int *ret)
{
	const char *rest = text_after(text, prefix);
	unsigned int number;

	if (!rest || !text_take_number(&rest, &number) || strcmp(rest, suffix) != 0)
		return false;
	*ret = number;
	return true;
}
