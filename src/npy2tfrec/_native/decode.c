/* Records to columns, in two passes: values of fixed size and the totals of the others, and then the others. */
#include "example.h"

/* Where the values of one key go. */
typedef struct {
    i64 kind;
    i64 item_bytes;  /* An int64 is cut to this size. */
    i64 fixed_bytes; /* The size of each row's numbers or of its one string; -1 if it varies. */
    u8 *valid;       /* Null if every row must have a value. */
    u8 *values;
    /* The rest is for values of varying size. */
    Span *entries;                             /* Of each row, kept from the first pass for the second. */
    i64 *ends;                                 /* Of each string. */
    i64 *counts;                               /* The values in each list. */
    i64 *steps;                                /* The lists in each row of a feature list. */
    i64 total_lists, total_count, total_bytes; /* What the first pass found, and so the sizes of those arrays. */
    i64 lists, count, bytes;                   /* What the second has copied. */
} Output;

/* Fills the hash table, whose slots must be zero. */
EXPORT void index_keys(Keys *table) {
    for (Key *key = table->keys; key < table->keys + table->count; key++)
        *slot_of(table, (Span){key->name, key->name + key->name_bytes}, key->is_feature_list) = key - table->keys + 1;
}

INLINE int read_fixed(Span entry, Output *out, i64 place, bool *is_valid) {
    Target to = {out->kind, out->item_bytes, out->values + place * out->fixed_bytes, out->fixed_bytes, NULL, 0, 0};
    List list = {0};
    if (read_entry(entry, &list, &to, COPY)) return MALFORMED;
    *is_valid = list.kind != NO_KIND;
    if (!*is_valid) {
        if (out->fixed_bytes) __builtin_memset(to.values, 0, (size_t)out->fixed_bytes);
        return OK;
    }
    if (list.count && list.kind != out->kind) return WRONG_KIND;
    return list.bytes != out->fixed_bytes || (out->kind == BYTES_LIST && list.count != 1) ? WRONG_COUNT : OK;
}

/* Counts or copies one list, which is an entry's Feature or a step's. */
INLINE int read_list(Span from, bool is_step, Output *out, Mode mode, bool *is_valid) {
    Target to = {out->kind, out->item_bytes, NULL, 0, NULL, 0, 0};
    List list = {0};
    if (mode == COPY) {
        if (out->lists == out->total_lists) return MALFORMED; /* A mapped file can change between the passes. */
        to.values = out->values + out->bytes, to.room_bytes = out->total_bytes - out->bytes, to.base = out->bytes;
        if (out->kind == BYTES_LIST) to.ends = out->ends + out->count, to.room_ends = out->total_count - out->count;
    }
    if (is_step ? read_feature(from, &list, &to, mode) : read_entry(from, &list, &to, mode)) return MALFORMED;
    if (list.count && list.kind != out->kind) return WRONG_KIND;
    if (mode == COPY) out->counts[out->lists++] = list.count, out->count += list.count, out->bytes += list.bytes;
    else out->total_lists++, out->total_count += list.count, out->total_bytes += list.bytes;
    *is_valid = list.kind != NO_KIND;
    return OK;
}

INLINE int read_varying(Span entry, bool is_feature_list, Output *out, i64 row, Mode mode, bool *is_valid) {
    if (!is_feature_list) return read_list(entry, false, out, mode, is_valid);
    i64 before = out->lists;
    EACH_FIELD(part, entry) {
        if (part.tag != SECOND) continue;
        EACH_FIELD(step, part.value) {
            int status = step.tag == FIRST ? read_list(step.value, true, out, mode, is_valid) : OK;
            if (status) return status;
        }
    }
    if (mode == COPY) out->steps[row] = out->lists - before;
    *is_valid = entry.at != NULL;
    return OK;
}

/* Shuffled records are far apart, and the processor cannot guess which comes next. */
INLINE void prefetch(Span data, const i64 *starts, i64 row, i64 rows) {
    Span soon;
    if (row + 8 < rows && (u64)starts[row + 8] < (u64)size_of(data)) __builtin_prefetch(data.at + starts[row + 8]);
    if (row + 2 < rows && payload_at(data, starts[row + 2], &soon))
        for (i64 at = 0; at < size_of(soon) && at < 2048; at += 64) __builtin_prefetch(soon.at + at);
}

/* The first pass, over the records at `starts`. If `places` is given, fixed values go to those rows of their arrays. */
EXPORT i64 decode_records(const u8 *bytes, i64 size, const i64 *starts, const i64 *places, i64 rows, Keys *table,
                          Output *outputs) {
    Span data = {bytes, bytes + size}, record;
    for (i64 row = 0, last; row < rows; row++) {
        i64 place = places ? places[row] : row;
        table->row = row, table->key = -1;
        if (!places) prefetch(data, starts, row, rows);
        for (i64 number = 0; places && row + 8 < rows && number < table->count; number++)
            for (i64 at = 0, each = outputs[number].fixed_bytes; at < each && at < 512; at += 64)
                __builtin_prefetch(outputs[number].values + places[row + 8] * each + at, 1);
        if (!payload_at(data, starts[row], &record) || find_entries(table, record, row + 1, false, &last))
            return MALFORMED;
        for (i64 number = 0; number < table->count; number++) {
            const Key *key = table->keys + number;
            Output *out = outputs + number;
            Span entry = key->seen == row + 1 ? key->entry : (Span){NULL, NULL};
            bool is_valid = false;
            int status;
            if (out->fixed_bytes >= 0) {
                status = read_fixed(entry, out, place, &is_valid);
            } else {
                out->entries[row] = entry;
                status = read_varying(entry, key->is_feature_list, out, row, COUNT, &is_valid);
            }
            if (!status && !is_valid && !out->valid) status = ABSENT;
            if (status) return table->key = number, status;
            if (out->valid) out->valid[place] = is_valid;
        }
    }
    return OK;
}

/* The second pass, over records that the first has checked and that have not changed since. */
EXPORT void copy_lists(i64 rows, const Keys *table, Output *outputs) {
    bool is_valid;
    for (i64 first = 0; first < rows; first += 32) {
        for (i64 number = 0; number < table->count; number++) {
            Output *out = outputs + number;
            for (i64 row = first; out->fixed_bytes < 0 && row < first + 32 && row < rows; row++) {
                if (row + 32 < rows) __builtin_prefetch(out->entries[row + 32].at);
                read_varying(out->entries[row], table->keys[number].is_feature_list, out, row, COPY, &is_valid);
            }
        }
    }
}
