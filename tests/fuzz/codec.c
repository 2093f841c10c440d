/* Fuzzes the codec; scripts/fuzz builds and runs it. Each array is an allocation of its own, no larger than the one
 * that Python makes, so AddressSanitizer sees a single stray byte.
 *
 * An input is a tape of choices: of raw bytes, of a tree of protobuf fields, or of columns to encode. So even random
 * inputs go deep, and they are what a build without libFuzzer runs.
 */
#undef NDEBUG
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "byte_sums.c"
#include "decode.c"
#include "encode.c"
#include "fingerprint.c"
#include "finite.c"
#include "framing.c"
#include "processor.c"
#include "resample.c"
#include "survey.c"

enum { MOST_ROWS = 48, MOST_COLUMNS = 6, MOST_ITEMS = 4, TREE_BYTES = 1 << 16 };

/* ---- Choices and memory ---- */

static Span tape;
static void *owned[1 << 14];
static int owned_count;

/* From 0 to n - 1, and 0 once the tape has run out. */
static i64 choose(i64 n) { return tape.at < tape.end ? *tape.at++ % n : 0; }

static void *junk(i64 size) {
    assert(size >= 0 && owned_count < (int)(sizeof owned / sizeof *owned));
    /* AddressSanitizer takes malloc(0) for malloc(1). */
    u8 *memory = owned[owned_count++] = malloc(size ? (size_t)size : 8);
    return size ? memset(memory, 0xA5, (size_t)size) : memory + 8;
}

static void *zeros(i64 size) { return memset(junk(size), 0, (size_t)size); }
static void *exact(const void *from, i64 size) { return memcpy(junk(size), from, (size_t)size); }
static bool same(const void *a, const void *b, i64 size) { return !memcmp(a, b, (size_t)size); }

static u8 *chosen_bytes(i64 size) {
    u8 *bytes = junk(size);
    for (i64 at = 0; at < size; at++) bytes[at] = at < 16 ? (u8)choose(256) : (u8)(bytes[at - 16] + 1);
    return bytes;
}

static void change_byte(u8 *data, i64 size) {
    i64 high = choose(256), low = choose(256);
    if (size > 0) data[(high << 8 | low) % size] = (u8)choose(256);
}

static Keys key_table(Key *keys, i64 count, i64 room) {
    i64 slots = 2;
    for (i64 rest = room; rest; rest >>= 1) slots *= 2;
    return (Keys){keys, count, room, zeros(8 * slots), slots, 0, 0, 0};
}

/* ---- Reading, as parsing.py and survey.py do ---- */

typedef struct {
    u8 *data;
    i64 size, *starts, rows;
    i64 changes; /* How many bytes change between the passes, as those of a mapped file can. */
} Records;

/* Both passes. Of each output, `valid` comes in only as whether the key is optional. */
static i64 parse(Records in, const i64 *places, const Key *wanted, Output *outputs, i64 count) {
    Keys table = key_table(junk(count * (i64)sizeof(Key)), count, count);
    for (i64 n = 0; n < count; n++) {
        Output *out = outputs + n;
        table.keys[n] = (Key){.name = exact(wanted[n].name, wanted[n].name_bytes),
                              .name_bytes = wanted[n].name_bytes,
                              .is_feature_list = wanted[n].is_feature_list};
        out->values = junk(out->fixed_bytes < 0 ? 0 : out->fixed_bytes * in.rows);
        if (out->valid) out->valid = junk(in.rows);
        if (out->fixed_bytes < 0) out->entries = junk(in.rows * (i64)sizeof(Span));
    }
    index_keys(&table);
    i64 status = decode_records(in.data, in.size, in.starts, places, in.rows, &table, outputs);
    if (status) {
        assert(table.row >= 0 && table.row < in.rows && table.key < count && (table.key >= 0 || status == MALFORMED));
        return status;
    }
    for (i64 n = 0; n < count; n++) {
        Output *out = outputs + n;
        if (out->fixed_bytes >= 0) continue;
        out->values = junk(out->total_bytes), out->counts = junk(8 * out->total_lists);
        out->ends = junk(out->kind == BYTES_LIST ? 8 * out->total_count : 0);
        out->steps = junk(wanted[n].is_feature_list ? 8 * in.rows : 0);
    }
    for (i64 left = in.changes; left; left--) change_byte(in.data, in.size - 4);
    copy_lists(in.rows, &table, outputs);
    if (in.changes) return OK;
    /* Python and Arrow trust these arrays. */
    for (i64 n = 0; n < count; n++) {
        const Output *out = outputs + n;
        i64 lists = 0, values = 0, end = 0;
        for (i64 row = 0; out->valid && row < in.rows; row++) assert(out->valid[row] <= 1);
        if (out->fixed_bytes >= 0) continue;
        for (i64 row = 0; row < in.rows; row++) lists += wanted[n].is_feature_list ? out->steps[row] : 1;
        for (i64 at = 0; at < lists; values += out->counts[at++]) assert(out->counts[at] >= 0);
        if (out->kind != BYTES_LIST) end = values * (out->kind == FLOAT_LIST ? 4 : out->item_bytes);
        else
            for (i64 at = 0; at < values; end = out->ends[at++]) assert(out->ends[at] >= end);
        assert(lists == out->total_lists && values == out->total_count && end == out->total_bytes);
    }
    return OK;
}

static Output output(i64 kind, i64 item_bytes, i64 fixed_bytes, bool is_optional) {
    static u8 yes;
    return (Output){
        .kind = kind, .item_bytes = item_bytes, .fixed_bytes = fixed_bytes, .valid = is_optional ? &yes : 0};
}

/* What the survey says of a key must hold when it is read: as varying, as fixed, and into other places. */
static void read_surveyed(Records in, const Key *key, const Facts *facts) {
    i64 kind = FLOAT_LIST, kinds = 0, item_bytes = 1 << choose(4), rows = 0;
    for (i64 k = BYTES_LIST; k <= INT64_LIST; k++)
        if (facts->first_row[k - 1] != INT64_MAX) kind = k, kinds++;
    Output varying = output(kind, item_bytes, -1, facts->rows < in.rows);
    i64 status = parse(in, NULL, key, &varying, 1);
    assert(status == (kinds > 1 ? WRONG_KIND : OK));
    if (status) return;
    for (i64 row = 0; row < in.rows; row++) rows += !varying.valid || varying.valid[row];
    assert(rows == facts->rows);
    if (key->is_feature_list || !kinds || facts->fewest_values != facts->most_values) return;
    if (kind == BYTES_LIST && (facts->most_values != 1 || facts->shortest_bytes != facts->longest_bytes)) return;
    i64 each = varying.total_bytes / rows, *places = junk(8 * in.rows);
    for (i64 row = 0; row < in.rows; row++) places[row] = in.rows - 1 - row;
    Output fixed = output(kind, item_bytes, each, varying.valid), placed = fixed;
    assert(!parse(in, NULL, key, &fixed, 1) && !parse(in, places, key, &placed, 1));
    const u8 *expected = varying.values, *gap = zeros(each);
    for (i64 row = 0; row < in.rows; row++) {
        bool is_valid = !varying.valid || varying.valid[row];
        assert(same(fixed.values + row * each, is_valid ? expected : gap, each));
        assert(same(placed.values + places[row] * each, fixed.values + row * each, each));
        expected += is_valid ? each : 0;
    }
}

static void read_records(Records in) {
    i64 room = choose(8) == 7 ? choose(4) : 32;
    Keys table = key_table(zeros(room * (i64)sizeof(Key)), 0, room);
    Facts *facts = junk(room * (i64)sizeof(Facts));
    const i64 never = INT64_MAX;
    for (i64 n = 0; n < room; n++) facts[n] = (Facts){0, {never, never, never}, 0, never, 0, never, 0, never, 0, 0};
    i64 status = survey_records(in.data, in.size, in.starts, in.rows, &table, facts);
    for (i64 n = 0; !status && n < table.count && n < 8; n++) read_surveyed(in, table.keys + n, facts + n);

    /* Under a manifest that does not fit the records, with an index that is wrong, and as the file changes. */
    Output *outputs = junk(table.count * (i64)sizeof(Output));
    for (i64 n = 0; n < table.count; n++) {
        i64 kind = 1 + choose(3), item_bytes = 1 << choose(4);
        i64 fixed_bytes = table.keys[n].is_feature_list || choose(2) ? -1 : choose(41);
        outputs[n] = output(kind, item_bytes, fixed_bytes, choose(8) != 7);
    }
    if (in.rows && choose(8) == 7) {
        const i64 wrong[] = {-1, INT64_MIN, INT64_MAX, in.size, in.size - FRAME_BYTES, in.size - 15, choose(256)};
        i64 row = choose(in.rows);
        in.starts[row] = wrong[choose(7)];
    }
    in.changes = choose(4) == 3 ? choose(8) : 0;
    parse(in, NULL, table.keys, outputs, table.count);
}

static Records find(u8 *data, i64 size, bool check) {
    i64 room = size / FRAME_BYTES + 1 < MOST_ROWS ? size / FRAME_BYTES + 1 : MOST_ROWS, stop;
    i64 *offsets = junk(8 * (room + 1)), rows = find_records(data, size, check, offsets, room, &stop);
    assert(rows <= room && offsets[rows] <= size && (check || stop == INCOMPLETE));
    return (Records){data, size, exact(offsets, 8 * rows), rows, 0};
}

static void read_damaged(const u8 *from, i64 size) {
    if (size && choose(8) == 7) size -= 1 + choose(size);
    u8 *data = exact(from, size);
    for (i64 left = choose(2) ? choose(4) : 0; left; left--) change_byte(data, size);
    find(data, size, true);
    read_records(find(data, size, false));
}

/* ---- Examples as other tools might write them ---- */

typedef enum { EXAMPLE, MAP, LIST_MAP, ENTRY, LIST_ENTRY, STEPS, FEATURE, STRINGS_OF, FLOATS_OF, INTEGERS_OF } Message;

static u8 *put_chosen(u8 *to, i64 size) {
    while (size--) *to++ = (u8)choose(256);
    return to;
}

static u8 *put_integer(u8 *to) {
    for (i64 more = choose(2) ? choose(10) : 0; more; more--) *to++ = (u8)(choose(256) | 0x80);
    return *to = (u8)choose(128), to + 1;
}

static u8 *put_unknown(u8 *to, int nesting) {
    static const u8 types[] = {VARINT, FIXED64, DELIMITED, START_GROUP, FIXED32};
    i64 type = types[choose(5)], tag = (4 + choose(12)) << 3 | type, size = choose(4);
    *to++ = (u8)tag;
    if (type == VARINT) return put_integer(to);
    if (type == DELIMITED) return put_chosen(put_varint(to, (u64)size, 1), size);
    if (type != START_GROUP) return put_chosen(to, type == FIXED64 ? 8 : 4);
    if (size && nesting < 120) to = put_unknown(to, nesting + 1);
    return *to = (u8)(tag + 1), to + 1;
}

static u8 *put_message(u8 *to, const u8 *limit, Message message) {
    bool is_entry = message == ENTRY || message == LIST_ENTRY;
    for (i64 i = 0, fields = choose(4) == 3 ? choose(5) : 1 + is_entry; i < fields && to < limit; i++) {
        if (choose(32) == 31) to = put_unknown(to, 0);
        if (message >= FLOATS_OF && choose(4) == 3) {
            *to++ = 8 | (message == FLOATS_OF ? FIXED32 : VARINT);
            to = message == FLOATS_OF ? put_chosen(to, 4) : put_integer(to);
            continue;
        }
        i64 number = message == FEATURE ? 1 + choose(3) : message == EXAMPLE ? 1 + choose(2) : 1;
        if (is_entry) number = 1 + (i + (choose(16) == 15)) % 2;
        u8 *start = to + 2, *end = start;
        if (is_entry && number == 1) {
            i64 name = choose(6);
            end = (u8 *)memset(start, 'a' + (int)name % 2, (size_t)name) + name;
        } else if (message == STRINGS_OF) {
            end = put_chosen(start, choose(2) ? choose(48) : 2);
        } else if (message >= FLOATS_OF) {
            for (i64 left = choose(4); left; left--) end = message == FLOATS_OF ? put_chosen(end, 4) : put_integer(end);
        } else {
            static const Message children[] = {MAP, ENTRY, LIST_ENTRY, FEATURE, STEPS, FEATURE, STRINGS_OF};
            end = put_message(start, limit, children[message] + (is_entry ? 0 : (Message)number - 1));
        }
        i64 size = end - start, width = size >> 14 ? 3 : size >> 7 ? 2 : choose(16) == 15 ? 1 + choose(5) : 1;
        memmove(to + 1 + width, start, (size_t)size);
        to = put_length(to, number << 3 | DELIMITED, size, width) + size;
    }
    return to;
}

static u8 *frame(u8 *record, i64 size) {
    store(record, (u64)size, 8);
    store(record + 8, masked_crc(record, 8), 4);
    store(record + HEADER_BYTES + size, masked_crc(record + HEADER_BYTES, size), 4);
    return record + size + FRAME_BYTES;
}

static void fuzz_trees(void) {
    static u8 file[2 * TREE_BYTES];
    u8 *to = file;
    for (i64 rows = 1 + (choose(8) == 7 ? choose(MOST_ROWS) : choose(3)); rows; rows--)
        to = frame(to, put_message(to + HEADER_BYTES, file + TREE_BYTES, EXAMPLE) - to - HEADER_BYTES);
    read_damaged(file, to - file);
}

/* The rest of the input is a payload. Its checksum is not allocated, so that a read past its end is caught. */
static void fuzz_payload(void) {
    i64 choices = choose(16), size = size_of(tape) > choices ? size_of(tape) - choices : 0;
    u8 *record = junk(size + HEADER_BYTES);
    store(record, (u64)size, 8);
    memcpy(record + HEADER_BYTES, tape.end -= size, (size_t)size);
    read_records((Records){record, size + FRAME_BYTES, zeros(8), 1, 0});
}

/* ---- Our own Examples, as encoding.py and fields.py describe them ---- */

static i64 varint_width(i64 value) { return value >> 7 ? 1 + varint_width(value >> 7) : 1; }

/* Puts a tag and a length before `at`, for all up to `end` and `more` bytes after it. */
static u8 *wrap(u8 *at, const u8 *end, i64 tag, i64 more) {
    i64 size = end - at + more, width = varint_width(size);
    put_length(at - 1 - width, tag, size, width);
    return at - 1 - width;
}

/* Sizes on both sides of those where a length takes another byte. */
static i64 chosen_size(void) {
    return choose(16) < 15 ? choose(40) : choose(16) < 15 ? 90 + choose(50) : 16340 + choose(50);
}

static Input chosen_input(i64 rows, const u8 *name) {
    static const i64 unsigned_widths[] = {0, 2, 3, 0, 5, 0, 0, 0, 10};
    Input in = {.form = choose(5), .list_tag = FIRST, .item_bytes = 1 << choose(4)};
    u8 *valid = choose(2) ? junk(rows) : NULL;
    i64 *bounds = junk(8 * (rows + 1));
    bounds[0] = 0;
    for (i64 row = 0; row < rows; row++) {
        if (valid) valid[row] = choose(4) != 3;
        bounds[row + 1] = bounds[row] + (valid && !valid[row] ? 0
                                         : in.form == BYTES   ? chosen_size()
                                                              : choose(MOST_ITEMS));
    }
    i64 items = bounds[rows];
    in.valid = valid, in.bounds = in.form >= BYTES ? bounds : NULL;
    if (in.form == RAW) {
        in.item_bytes = in.value_bytes = chosen_size();
        if (in.value_bytes % 4 == 0) in.list_tag = SECOND;
        in.values = chosen_bytes(rows * in.item_bytes);
    } else if (in.form == INTEGER) {
        in.is_signed = choose(2), in.value_bytes = in.is_signed ? 10 : unsigned_widths[in.item_bytes];
        u8 *values = chosen_bytes(rows * in.item_bytes);
        if (in.value_bytes == 2 && choose(2)) in.value_bytes = 1; /* A bool. */
        for (i64 row = 0; in.value_bytes == 1 && row < rows; row++) values[row] &= 1;
        in.values = values;
    } else if (in.form == BYTES) {
        in.values = chosen_bytes(items * in.item_bytes);
    } else if (in.form == LENGTHS) {
        i64 *lengths = (i64 *)(in.values = chosen_bytes(8 * items));
        for (i64 at = 0; at < items; at++) lengths[at] &= (1ll << 7 * LENGTH_WIDTH) - 1;
        in.item_bytes = 8;
    } else {
        i64 *offsets = zeros(8 * (items + 1)), longest = 0;
        for (i64 at = 0, size; at < items; at++) {
            offsets[at + 1] = offsets[at] + (size = chosen_size());
            longest = size > longest ? size : longest;
        }
        in.offsets = offsets, in.values = chosen_bytes(offsets[items]), in.value_bytes = varint_width(longest);
    }
    if (in.form == INTEGER || in.form == LENGTHS) in.list_tag = INT64_LIST << 3 | DELIMITED;
    u8 prefix[32], *end = prefix + sizeof prefix, *at = end;
    if (in.form < BYTES) {
        at = wrap(at, end, FIRST, in.value_bytes);
        at = wrap(at, end, in.list_tag, in.value_bytes);
        at = wrap(at, end, SECOND, in.value_bytes);
    }
    at = memcpy(at - 3, (u8[]){FIRST, 1, *name}, 3);
    if (in.form < BYTES) at = wrap(at, end, FIRST, in.value_bytes);
    in.prefix = exact(at, end - at), in.prefix_bytes = end - at;
    return in;
}

static void fuzz_round_trip(void) {
    i64 count = 1 + choose(MOST_COLUMNS), rows = 1 + (choose(8) == 7 ? choose(MOST_ROWS) : choose(3));
    Input *inputs = junk(count * (i64)sizeof(Input));
    Output *outputs = junk(count * (i64)sizeof(Output));
    Key keys[MOST_COLUMNS];
    for (i64 n = 0; n < count; n++) {
        keys[n] = (Key){.name = (const u8 *)"abcdef" + n, .name_bytes = 1};
        Input in = inputs[n] = chosen_input(rows, keys[n].name);
        outputs[n] = output(in.list_tag >> 3, in.item_bytes, in.form < BYTES ? in.item_bytes : -1, in.valid);
    }
    i64 *sizes = junk(8 * rows), *offsets = zeros(8 * (rows + 1));
    measure_records(inputs, count, rows, sizes);
    for (i64 row = 0; row < rows; row++) offsets[row + 1] = offsets[row] + sizes[row];
    u8 *data = junk(offsets[rows]);
    encode_records(inputs, count, rows, offsets, data);

    Records records = find(data, offsets[rows], true);
    assert(records.rows == rows && same(records.starts, offsets, 8 * rows));
    assert(!parse(records, NULL, keys, outputs, count));
    for (i64 n = 0; n < count; n++) {
        const Input *in = inputs + n;
        const Output *out = outputs + n;
        assert(!in->valid || same(in->valid, out->valid, rows));
        for (i64 row = 0, string = 0, each = in->item_bytes; row < rows; row++) {
            if (in->valid && !in->valid[row]) continue;
            if (in->form < BYTES) assert(same(in->values + row * each, out->values + row * each, each));
            else if (in->form == BYTES) assert(out->ends[string++] == in->bounds[row + 1] * each);
            else assert(out->counts[row] == in->bounds[row + 1] - in->bounds[row]);
        }
        if (in->form < BYTES) continue;
        i64 items = in->bounds[rows], size = in->form == STRINGS ? in->offsets[items] : items * in->item_bytes;
        assert(out->total_bytes == size && same(in->values, out->values, size));
        assert(in->form != STRINGS || same(in->offsets + 1, out->ends, 8 * items));
    }
    read_damaged(data, offsets[rows]);
}

/* ---- The checksum, against its definition ---- */

static void fuzz_checksum(void) {
    assert(crc32c((const u8 *)"123456789", 9, 0) == 0xE3069283);
    i64 hundreds = choose(32) == 31 ? choose(256) : choose(9), size = 100 * hundreds + choose(100);
    u8 *data = chosen_bytes(size);
    u32 expected = ~0u, crcs[3] = {0};
    for (i64 bit = 0; bit < 8 * size; bit++)
        expected = expected >> 1 ^ ((expected ^ (u32)data[bit / 8] >> bit % 8) & 1 ? 0x82F63B78 : 0);
    crc32c_spans(data, (i64[]){0, size * choose(256) / 255, size}, 2, crcs, crcs + 1);
    assert(crc32c(data, size, 0) == ~expected && crcs[2] == ~expected);
}

/* ---- Sums of bytes ---- */

static void fuzz_byte_sums(void) {
    i64 rows = choose(70), columns = choose(70), flip = 128 * choose(2);
    u8 *table = chosen_bytes(rows * columns);
    ByteSums sums = {memset(junk(columns), 255, (size_t)columns), memset(junk(columns), 0, (size_t)columns),
                     memset(junk(8 * columns), 0, 8 * (size_t)columns), memset(junk(8 * columns), 0, 8 * (size_t)columns)};
    sum_bytes(table, rows, columns, flip, &sums);
    for (i64 column = 0; column < columns; column++) {
        for (i64 row = 0; row < rows; row++) {
            i64 value = table[row * columns + column] ^ flip;
            assert(sums.least[column] <= value && value <= sums.most[column]);
            sums.totals[column] -= value;
            sums.squares[column] -= value * value;
        }
        assert(!sums.totals[column] && !sums.squares[column]);
    }
}

/* ---- Fingerprints: equal rows agree wherever they lie, and one changed byte tells them apart ---- */

static void fuzz_fingerprints(void) {
    i64 size = choose(70);
    u8 *row = chosen_bytes(size), *twice = junk(2 * size);
    memcpy(twice, row, (size_t)size);
    memcpy(twice + size, row, (size_t)size);
    Fingerprint alone = {0}, changed = {0}, pair[2] = {{0}};
    fingerprint_rows(row, NULL, size, 1, &alone);
    fingerprint_rows(twice, (i64[]){0, size, 2 * size}, 0, 2, pair);
    assert(same(&alone, pair, sizeof alone) && same(&alone, pair + 1, sizeof alone));
    if (!size) return;
    row[choose(size)] ^= (u8)(1 + choose(255));
    fingerprint_rows(row, NULL, size, 1, &changed);
    assert(changed.left != alone.left && changed.right != alone.right);
}

/* ---- Crops, resizes and flips, within the limits of resampling.py ---- */

enum { MOST_AXES = 3, GREATEST_SHRINK = MOST_TAPS / 2 - 1 };

/* An axis of `size` old pixels. Only if it `may_pad` can its window or its second crop reach outside. */
static Axis chosen_axis(i64 size, i64 most_new, bool may_pad) {
    i64 margin = may_pad ? 5 : 0, parts = choose(2) ? 8 : 1; /* A JPEG that is decoded smaller has eighths of pixels. */
    i64 room = (size + 2 * margin) * parts, start = choose(room), length = room - start - choose(room - start);
    Axis axis = {.size = size, .is_flipped = choose(2)};
    axis.low = (double)start / (double)parts - (double)margin;
    axis.high = axis.low + (double)length / (double)parts;
    bool is_resized = parts > 1 || choose(2);
    axis.resized = is_resized ? 1 + length / parts / GREATEST_SHRINK + choose(most_new) : length;
    axis.offset = choose(axis.resized + 2 * margin) - margin;
    axis.new_size = 1 + choose(axis.resized + margin - axis.offset);
    return axis;
}

/* A weighted mean lies between the least and the greatest value, here of each channel. Padding is zeros. */
static void fuzz_blend_pixels(void) {
    i64 is_grey = choose(2), bytes = is_grey ? 1 : 4, channels = is_grey ? 1 : 3;
    i64 low = choose(253), spread = choose(253 - low);
    bool may_pad = choose(2);
    Axis y = chosen_axis(1 + choose(70), 70, may_pad), x = chosen_axis(STRIP_BYTES / bytes + choose(70), 70, may_pad);
    i64 size = x.size * y.size * bytes, new_size = x.new_size * y.new_size * channels;
    u8 *pixels = chosen_bytes(size), *out = junk(new_size);
    for (i64 at = 0; at < size; at++) pixels[at] = (u8)(low + at % bytes + pixels[at] % (spread + 1));
    void *scratch = junk(x.new_size * (i64)sizeof(Taps) + x.size * STRIP_BYTES);
    blend_pixels(pixels, is_grey, exact((Axis[]){y, x}, 2 * sizeof(Axis)), scratch, out);
    for (i64 at = 0; at < new_size; at++) {
        i64 level = out[at] - at % channels;
        assert(level <= low + spread && (may_pad || level >= low));
    }
}

/* Some rows of arrays, with `count` axes for each. */
typedef struct {
    Axis *axes;
    i64 rows, count;
    bool may_pad;
} Arrays;

static Arrays chosen_arrays(void) {
    Arrays in = {.rows = 1 + choose(3), .count = 1 + choose(MOST_AXES), .may_pad = choose(2)};
    in.axes = junk(in.rows * in.count * (i64)sizeof(Axis));
    /* A ragged row may be empty, and is then all padding. */
    for (i64 n = 0; n < in.rows * in.count; n++) in.axes[n] = chosen_axis(!in.may_pad + choose(9), 9, in.may_pad);
    return in;
}

/* The items in a row once its first `done` axes have their new sizes. */
static i64 items_in_row(Arrays in, i64 row, i64 done) {
    const Axis *axes = in.axes + row * in.count;
    return new_items(axes, done) * old_items(axes + done, in.count - done);
}

static i64 items_in_all(Arrays in, i64 done) {
    i64 items = 0;
    for (i64 row = 0; row < in.rows; row++) items += items_in_row(in, row, done);
    return items;
}

/* Each row is filled with its number from 1, which is all that its result may hold beside padding. */
static void fuzz_pick_nearest(void) {
    Arrays in = chosen_arrays();
    i64 item_bytes = 1 + choose(6), most_pixels = 0;
    u8 *values = junk(items_in_all(in, 0) * item_bytes), *out = junk(items_in_all(in, in.count) * item_bytes);
    for (i64 row = 0, start = 0; row < in.rows; row++) {
        i64 size = items_in_row(in, row, 0) * item_bytes, pixels = 0;
        memset(values + start, (int)row + 1, (size_t)size);
        start += size;
        for (i64 n = 0; n < in.count; n++) pixels += in.axes[row * in.count + n].new_size;
        most_pixels = most(most_pixels, pixels);
    }
    pick_nearest(values, in.axes, in.rows, in.count, item_bytes, junk(8 * most_pixels), out);
    for (i64 row = 0; row < in.rows; row++)
        for (i64 left = items_in_row(in, row, in.count) * item_bytes; left; left--, out++)
            assert(*out == row + 1 || (in.may_pad && !*out));
}

/* The same, where padding may be blended in. */
static void fuzz_blend_floats(void) {
    Arrays in = chosen_arrays();
    i64 channels = 1 + choose(3);
    float *values = junk(4 * items_in_all(in, 0) * channels), *next = values;
    for (i64 row = 0; row < in.rows; row++)
        for (i64 left = items_in_row(in, row, 0) * channels; left; left--) *next++ = (float)row + 1;
    for (i64 axis = 0; axis < in.count; axis++) {
        float *blended = junk(4 * items_in_all(in, axis + 1) * channels);
        blend_floats(values, in.axes, in.rows, in.count, axis, channels, blended);
        values = blended;
    }
    for (i64 row = 0; row < in.rows; row++)
        for (i64 left = items_in_row(in, row, in.count) * channels; left; left--) {
            float share = *values++ / ((float)row + 1);
            assert(share < 1.001f && share >= (in.may_pad ? 0 : 0.999f));
        }
}

/* ---- The search for NaN and infinity, against the compiler's own test ---- */

static void fuzz_finite(void) {
    i64 count = choose(60);
    float *values = (float *)chosen_bytes(4 * count);
    if (count && choose(2)) values[choose(count)] = choose(2) ? __builtin_inff() : __builtin_nanf("");
    bool expected = true;
    for (i64 n = 0; n < count; n++) expected = expected && __builtin_isfinite(values[n]);
    assert(are_finite((const u8 *)values, 4 * count, 0x7F8000007F800000) == expected);
}

int LLVMFuzzerTestOneInput(const u8 *input, size_t size) {
    tape = (Span){input, input + size};
    choose_instructions(VPCLMULQDQ - choose(VPCLMULQDQ + 1));
    switch (choose(14)) {
        case 0: fuzz_checksum(); break;
        case 1: read_damaged(input, (i64)size); break;
        case 2:
        case 3: fuzz_payload(); break;
        case 4: fuzz_round_trip(); break;
        case 8: fuzz_blend_pixels(); break;
        case 9: fuzz_fingerprints(); break;
        case 10: fuzz_pick_nearest(); break;
        case 11: fuzz_blend_floats(); break;
        case 12: fuzz_finite(); break;
        case 13: fuzz_byte_sums(); break;
        default: fuzz_trees();
    }
    while (owned_count) free(owned[--owned_count]);
    return 0;
}

#ifndef LIBFUZZER
/* Takes the seconds to run. The inputs are the same in every run, so a fault repeats. */
int main(int count, char **arguments) {
    static u8 input[4096];
    u64 state = 1, runs = 0;
    for (time_t end = time(NULL) + (count > 1 ? atoi(arguments[1]) : 10); time(NULL) < end; runs++) {
        size_t size = 1 + (state >> 33) % (sizeof input >> runs % 6);
        for (size_t at = 0; at < size; at++) input[at] = (u8)((state = state * 6364136223846793005 + 1) >> 56);
        LLVMFuzzerTestOneInput(input, size);
    }
    printf("Done %llu runs\n", (unsigned long long)runs);
}
#endif
