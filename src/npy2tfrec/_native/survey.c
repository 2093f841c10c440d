/* What keys some records have, and what each holds: all that is needed to choose its type. */
#include "example.h"

typedef struct {
    i64 rows;         /* That have a value. */
    i64 first_row[3]; /* For each kind, the first that has values of it. */
    i64 empty_kind;   /* The kind of an empty list, which counts only if there are no values. */
    i64 fewest_values, most_values, fewest_steps, most_steps, shortest_bytes, longest_bytes;
    i64 is_binary;
} Facts;

INLINE void widen(i64 *least, i64 *most, i64 low, i64 high) {
    *least = low < *least ? low : *least;
    *most = high > *most ? high : *most;
}

INLINE void note_list(Facts *facts, const List *list, i64 row) {
    widen(&facts->fewest_values, &facts->most_values, list->count, list->count);
    if (!list->count && list->kind > facts->empty_kind) facts->empty_kind = list->kind;
    if (!list->count) return;
    if (row < facts->first_row[list->kind - 1]) facts->first_row[list->kind - 1] = row;
    widen(&facts->shortest_bytes, &facts->longest_bytes, list->shortest, list->longest);
    facts->is_binary |= list->is_binary;
}

static int survey_entry(Keys *table, const Key *key, Facts *facts, i64 row) {
    const Target nowhere = {0};
    List list = {0};
    i64 steps = 0;
    if (!key->is_feature_list) {
        if (read_entry(key->entry, &list, &nowhere, SURVEY)) return MALFORMED;
        table->unknown_fields += list.unknown_fields;
        if (list.kind != NO_KIND) facts->rows++, note_list(facts, &list, row);
        return OK;
    }
    EACH_FIELD(part, key->entry) {
        if (part.tag != SECOND) continue;
        EACH_FIELD(step, part.value) {
            list = (List){.unknown_fields = step.tag != FIRST};
            if (step.tag == FIRST && read_feature(step.value, &list, &nowhere, SURVEY)) return MALFORMED;
            if (step.tag == FIRST) steps++, note_list(facts, &list, row);
            table->unknown_fields += list.unknown_fields;
        }
    }
    facts->rows++;
    widen(&facts->fewest_steps, &facts->most_steps, steps, steps);
    return OK;
}

/* Adds keys to the table, which starts empty. In `facts`, each first and least starts at INT64_MAX, all else at 0. */
EXPORT i64 survey_records(const u8 *bytes, i64 size, const i64 *starts, i64 rows, Keys *table, Facts *facts) {
    Span data = {bytes, bytes + size}, record;
    for (i64 row = 0, number; row < rows; row++) {
        table->row = row;
        int status =
            payload_at(data, starts[row], &record) ? find_entries(table, record, row + 1, true, &number) : MALFORMED;
        for (; !status && number >= 0; number = table->keys[number].next)
            status = survey_entry(table, table->keys + number, facts + number, row);
        if (status) return status;
    }
    return OK;
}
