/* Walking an Example or a SequenceExample from any writer, as protobuf does. Every length is checked.
 *
 *   Example, SequenceExample   1: map of Feature, 2: map of FeatureList
 *   map                        1: entry, repeated; the last with a key counts
 *   entry                      1: key, 2: value
 *   FeatureList                1: Feature, repeated, one for each step
 *   Feature                    1: list of bytes, or 2: of floats, or 3: of int64
 *   list                       1: value, repeated; numbers may be packed
 *
 * A message that occurs twice is merged, and fields that are not named here are skipped.
 */
#pragma once

#include "codec.h"

enum { NO_KIND, BYTES_LIST, FLOAT_LIST, INT64_LIST };
enum { VARINT, FIXED64, DELIMITED, START_GROUP, END_GROUP, FIXED32 };
enum { OK, MALFORMED, WRONG_KIND, WRONG_COUNT, ABSENT, TOO_MANY_KEYS };

/* Protobuf nests 100 deep at most, and the values of a feature list are 5 deep already. */
enum { DEEPEST_GROUP = 95 };

typedef struct {
    const u8 *at, *end;
} Span;

typedef struct {
    u64 tag;
    Span value;
    Span rest; /* Of its message. */
} Field;

INLINE i64 size_of(Span span) { return span.end - span.at; }

INLINE bool read_varint(Span *from, u64 *value) {
    if (__builtin_expect(from->at < from->end && *from->at < 0x80, 1)) return *value = *from->at++, true;
    int shift = 0;
    *value = 0;
    if (size_of(*from) >= 8 && !(~load(from->at, 8) & 0x8080808080808080)) { /* As in every negative number. */
        u64 bits = load(from->at, 8);
        bits = (bits & 0x007F007F007F007F) | (bits & 0x7F007F007F007F00) >> 1;
        bits = (bits & 0x00003FFF00003FFF) | (bits & 0x3FFF00003FFF0000) >> 2;
        *value = (bits & 0x000000000FFFFFFF) | (bits & 0x0FFFFFFF00000000) >> 4;
        from->at += 8, shift = 56;
    }
    for (; shift < 70 && from->at < from->end; shift += 7) {
        u8 byte = *from->at++;
        *value |= (u64)(byte & 0x7F) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

/* A tag or a length, which protobuf lets take 5 bytes at most. */
INLINE bool read_varint32(Span *from, u64 *value) {
    const u8 *start = from->at;
    return read_varint(from, value) && from->at - start <= 5 && *value <= UINT32_MAX;
}

/* The value of a number is its bytes, so that it reads like a packed list of one. */
INLINE bool read_one(Field *field) {
    Span *from = &field->rest;
    u64 size = 0;
    if (!read_varint32(from, &field->tag) || field->tag < 8) return false;
    if (__builtin_expect((field->tag & 7) == DELIMITED, 1)) {
        if (!read_varint32(from, &size)) return false;
    } else if ((field->tag & 7) == VARINT) {
        Span rest = *from;
        if (!read_varint(&rest, &size)) return false;
        size = (u64)(rest.at - from->at);
    } else if ((field->tag & 7) > FIXED32) {
        return false;
    } else {
        size = (field->tag & 7) == FIXED64 ? 8 : (field->tag & 7) == FIXED32 ? 4 : 0;
    }
    if (size > (u64)size_of(*from)) return false;
    field->value = (Span){from->at, from->at + size};
    from->at += size;
    return true;
}

/* Where a group ends, or null. No Example has one, but protobuf skips it like any unknown field. */
static const u8 *skip_group(Span from, u64 tag, int depth) {
    Field field = {.rest = from};
    while ((tag & 7) == START_GROUP && depth < DEEPEST_GROUP && field.rest.at && read_one(&field)) {
        if ((field.tag & 7) == END_GROUP) return field.tag == tag + 1 ? field.rest.at : NULL;
        if ((field.tag & 7) == START_GROUP) field.rest.at = skip_group(field.rest, field.tag, depth + 1);
    }
    return NULL;
}

INLINE bool read_field(Field *field) {
    const u8 *at = field->rest.at;
    i64 room = size_of(field->rest) - 2;
    /* Nearly every field is delimited, has the number 1, 2 or 3, and has a length of one byte. */
    bool is_short = room >= 0 && (u8)(at[0] - FIRST) <= 0x10 && (at[0] & 7) == DELIMITED && at[1] < 0x80;
    if (__builtin_expect(is_short && at[1] <= room, 1)) {
        field->tag = at[0], field->value = (Span){at + 2, at + 2 + at[1]};
        return field->rest.at = field->value.end, true;
    }
    if (!read_one(field)) return false;
    bool is_group = (field->tag & 7) == START_GROUP || (field->tag & 7) == END_GROUP;
    return !is_group || (field->rest.at = skip_group(field->rest, field->tag, 0));
}

/* Runs the next statement for each `field` of a message. The function returns MALFORMED if one is. */
#define EACH_FIELD(field, message)                                           \
    for (Field field = {.rest = (message)}; field.rest.at < field.rest.end;) \
        if (!read_field(&field)) return MALFORMED;                           \
        else

/* ---- Reading a Feature ---- */

typedef struct {
    i64 kind, count;
    i64 bytes; /* Of the strings together, or of the numbers as they are copied. */
    /* Only when surveying: */
    i64 shortest, longest, unknown_fields;
    bool is_binary;
} List;

/* Where a list of the kind `kind` is copied to. What does not fit is counted and not copied. */
typedef struct {
    i64 kind, item_bytes;
    u8 *values;
    i64 room_bytes;
    i64 *ends; /* Of each string, counted from `base`. */
    i64 room_ends, base;
} Target;

typedef enum { COUNT, COPY, SURVEY } Mode;

static bool is_utf8(Span text) {
    while (text.at < text.end) {
        if (size_of(text) >= 8 && !(load(text.at, 8) & 0x8080808080808080)) {
            text.at += 8;
            continue;
        }
        u32 code = *text.at++, more = code >= 0xF0 ? 3 : code >= 0xE0 ? 2 : 1;
        if (code < 0x80) continue;
        if (code < 0xC2 || code > 0xF4 || size_of(text) < more) return false;
        code &= 0x3Fu >> more;
        for (u32 i = 0; i < more; i++, text.at++) {
            if ((*text.at & 0xC0) != 0x80) return false;
            code = code << 6 | (*text.at & 0x3F);
        }
        if (code < (more == 3 ? 0x10000u : more == 2 ? 0x800u : 0) || code > 0x10FFFF || code >> 11 == 0x1B)
            return false;
    }
    return true;
}

INLINE int read_integers(Span packed, List *list, const Target *to, bool is_copied) {
    for (u64 value; packed.at < packed.end; list->count++, list->bytes += to->item_bytes) {
        if (!read_varint(&packed, &value)) return MALFORMED;
        if (!is_copied || list->bytes + to->item_bytes > to->room_bytes) continue;
        u8 *at = to->values + list->bytes;
        if (to->item_bytes == 8) store(at, value, 8);
        else if (to->item_bytes == 4) store(at, value, 4);
        else if (to->item_bytes == 2) store(at, value, 2);
        else *at = (u8)value;
    }
    return OK;
}

/* One string, or some packed numbers. */
INLINE int read_values(Span values, List *list, const Target *to, Mode mode) {
    i64 size = size_of(values), kind = list->kind;
    bool is_copied = mode == COPY && kind == to->kind;
    if (kind == INT64_LIST) return read_integers(values, list, to, is_copied);
    if (kind == FLOAT_LIST && size % 4) return MALFORMED;
    if (is_copied && list->bytes + size <= to->room_bytes) copy(to->values + list->bytes, values.at, size);
    list->bytes += size;
    if (is_copied && kind == BYTES_LIST && list->count < to->room_ends) to->ends[list->count] = to->base + list->bytes;
    list->count += kind == FLOAT_LIST ? size / 4 : 1;
    if (mode == SURVEY && kind == BYTES_LIST) {
        list->shortest = size < list->shortest ? size : list->shortest;
        list->longest = size > list->longest ? size : list->longest;
        list->is_binary = list->is_binary || !is_utf8(values);
    }
    return OK;
}

/* Merges a Feature into `list`. A list of another kind takes the place of what was there. */
INLINE int read_feature(Span feature, List *list, const Target *to, Mode mode) {
    EACH_FIELD(choice, feature) {
        i64 kind = (i64)(choice.tag >> 3);
        if ((choice.tag & 7) != DELIMITED || kind > INT64_LIST) {
            list->unknown_fields++;
            continue;
        }
        if (kind != list->kind) *list = (List){kind, 0, 0, INT64_MAX, 0, list->unknown_fields, false};
        u64 unpacked = 8 | (kind == INT64_LIST ? VARINT : kind == FLOAT_LIST ? FIXED32 : DELIMITED);
        EACH_FIELD(item, choice.value) {
            if (item.tag != FIRST && item.tag != unpacked) list->unknown_fields++;
            else if (read_values(item.value, list, to, mode)) return MALFORMED;
        }
    }
    return OK;
}

/* The Feature of an entry. */
INLINE int read_entry(Span entry, List *list, const Target *to, Mode mode) {
    /* Most are short, and hold one field at each of the three levels, so that their first six bytes are known. */
    u64 size = (u64)size_of(entry), tags = FIRST * 0x100000000u + ((u64)to->kind << 19 | 0x020000 | SECOND);
    if (mode != SURVEY && to->kind && size - 6 < 124 &&
        (load(entry.at, 4) | load(entry.at + 4, 2) << 32) == tags + size * 0x010001000100 - 0x060004000200)
        return list->kind = to->kind, read_values((Span){entry.at + 6, entry.end}, list, to, mode);
    EACH_FIELD(part, entry) {
        if (part.tag == SECOND && read_feature(part.value, list, to, mode)) return MALFORMED;
    }
    return OK;
}

/* ---- Finding the keys of a record ---- */

typedef struct {
    const u8 *name;
    i64 name_bytes;
    i64 is_feature_list;
    i64 seen;   /* The number, from 1, of the last record that had it. */
    Span entry; /* Its entry there, from the value on. */
    i64 next;   /* The key that was found before it in that record, or -1. */
} Key;

typedef struct {
    Key *keys;
    i64 count, room;
    i64 *slots; /* A hash table of the keys' numbers from 1. It is a power of two long, and longer than `room`. */
    i64 slot_count;
    i64 unknown_fields;
    i64 row, key; /* Where a fault was found. */
} Keys;

INLINE bool is_key(const Key *key, Span name, i64 is_feature_list) {
    i64 size = size_of(name), at = 0;
    if (key->name_bytes != size || key->is_feature_list != is_feature_list) return false;
    if (size < 4) return !size || (key->name[0] == name.at[0] && key->name[size / 2] == name.at[size / 2] &&
                                   key->name[size - 1] == name.at[size - 1]);
    for (; at + 4 < size; at += 4)
        if (load(key->name + at, 4) != load(name.at + at, 4)) return false;
    return load(key->name + size - 4, 4) == load(name.at + size - 4, 4);
}

/* Whether an entry is a short one of just this key and then a value. */
INLINE bool is_plain_entry(Span entry, const Key *key, i64 is_feature_list) {
    u64 size = (u64)size_of(entry), name_bytes = (u64)key->name_bytes;
    const u8 *name = entry.at + 2;
    return size < 0x80 && name_bytes + 4 <= size && load(entry.at, 2) == (name_bytes << 8 | FIRST) &&
           load(name + name_bytes, 2) == ((size - name_bytes - 4) << 8 | SECOND) &&
           is_key(key, (Span){name, name + name_bytes}, is_feature_list);
}

/* The slot that has the key, or else the empty one where it belongs. */
INLINE i64 *slot_of(const Keys *table, Span name, i64 is_feature_list) {
    for (u64 hash = crc32c(name.at, size_of(name), 0) * 0x9E3779B97F4A7C15 >> 32;; hash++) {
        i64 *slot = table->slots + (hash & (u64)(table->slot_count - 1));
        if (!*slot || is_key(table->keys + *slot - 1, name, is_feature_list)) return slot;
    }
}

/* For an entry that a later one replaces. Nothing else reads it, but damage there is damage to the record. */
static int check_entry(const Key *key) {
    const Target nowhere = {0};
    List list = {0};
    if (!key->is_feature_list) return read_entry(key->entry, &list, &nowhere, COUNT);
    EACH_FIELD(part, key->entry) {
        if (part.tag != SECOND) continue;
        EACH_FIELD(step, part.value) {
            if (step.tag == FIRST && read_feature(step.value, &list, &nowhere, COUNT)) return MALFORMED;
        }
    }
    return OK;
}

/* Sets the `entry` of each key that the record has. A survey adds the keys that are new, checks what is replaced, and
 * gets the head of a list of the record's keys in `last`. */
INLINE int find_entries(Keys *table, Span record, i64 seen, bool is_survey, i64 *last) {
    i64 number = *last = -1;
    EACH_FIELD(map, record) {
        if (map.tag != FIRST && map.tag != SECOND) {
            table->unknown_fields++;
            continue;
        }
        i64 is_feature_list = map.tag == SECOND;
        EACH_FIELD(entry, map.value) {
            if (entry.tag != FIRST) {
                table->unknown_fields++;
                continue;
            }
            /* Most writers keep to one order, so the next key is tried first. */
            Key *next = number + 1 < table->count ? table->keys + number + 1 : NULL;
            if (!is_survey && next && is_plain_entry(entry.value, next, is_feature_list)) {
                number++, next->seen = seen, next->entry = (Span){entry.value.at + 2 + next->name_bytes, entry.value.end};
                continue;
            }
            Span name = {entry.value.at, entry.value.at}, rest = entry.value;
            bool has_value = false;
            EACH_FIELD(part, entry.value) {
                if (is_survey && part.tag == FIRST && size_of(name) && !is_utf8(name)) return MALFORMED;
                if (part.tag == FIRST) name = part.value;
                else if (part.tag == SECOND) has_value = true;
                else table->unknown_fields++;
                if (!has_value) rest = part.rest;
            }
            if (next && is_key(next, name, is_feature_list)) {
                number++;
            } else {
                i64 *slot = slot_of(table, name, is_feature_list);
                if (!*slot && !is_survey) continue;
                if (!*slot && table->count == table->room) return TOO_MANY_KEYS;
                if (!*slot) {
                    table->keys[table->count] = (Key){name.at, size_of(name), is_feature_list, 0, rest, -1};
                    *slot = ++table->count;
                }
                number = *slot - 1;
            }
            Key *key = table->keys + number;
            if (is_survey && key->seen == seen && check_entry(key)) return MALFORMED;
            if (is_survey && key->seen != seen) key->next = *last, *last = number;
            key->seen = seen, key->entry = rest;
        }
    }
    return OK;
}

/* The payload of the record at `start`, if it lies inside `data`. */
INLINE bool payload_at(Span data, i64 start, Span *payload) {
    if (start < 0 || start > size_of(data) - FRAME_BYTES) return false;
    u64 length = load(data.at + start, 8);
    if (length > (u64)(size_of(data) - FRAME_BYTES - start)) return false;
    *payload = (Span){data.at + start + HEADER_BYTES, data.at + start + HEADER_BYTES + length};
    return true;
}
