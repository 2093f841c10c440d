"""Examples in every form that the wire format allows, and damaged ones, against protobuf's own parse."""

import random
import struct
from pathlib import Path
from tempfile import mkdtemp

import pytest
from fastcrc import crc32
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, unknown_fields
from google.protobuf.message import DecodeError

import npy2tfrec

VARINT, FIXED64, DELIMITED, START_GROUP, END_GROUP, FIXED32 = range(6)
BYTES, FLOATS, INTEGERS = KINDS = 1, 2, 3
QUIRKS = {
    "any key order",
    "value before key",
    "unpacked lists",
    "split lists",
    "repeated keys",
    "repeated key fields",
    "repeated maps",
    "repeated values",
    "changes of kind",
    "padded varints",
    "unknown fields",
    "no kind",
    "empty lists",
    "absent keys",
}


def varint(value, width=1):
    value %= 2**64
    last = max(width, (value.bit_length() + 6) // 7) - 1
    return bytes(value >> 7 * at & 0x7F | (at < last) << 7 for at in range(last + 1))


def field(number, *parts):
    return varint(number << 3 | DELIMITED) + varint(len(content := b"".join(parts))) + content


def entry(key, value):
    return field(1, field(1, key), field(2, value))


class Writer:
    """Random records of one random schema. Each quirk is used now and then."""

    def __init__(self, seed, quirks, sequences=False):
        self.random, self.quirks = random.Random(seed), quirks
        self.strings = [b"", b"\0", b"text", "é€😀".encode(), b"long" * 40, b"\xff" * self.random.randrange(2)]
        names = ["a", "b", "ab", "image/height", "größe", "k" * 130, "steps", "more_steps", "last_steps"]
        #: Each key's kind, and its number of values or None.
        self.keys = {
            name: (KINDS[(seed + at) % 3], self.random.choice([1, 1, 3, None]))
            for at, name in enumerate(names[: 9 if sequences else 6])
        }

    def uses(self, quirk, chance=0.3):
        assert quirk in QUIRKS
        return quirk in self.quirks and self.random.random() < chance

    def varint(self, value, widest=5):
        return varint(value, self.random.randint(1, widest) if self.uses("padded varints") else 1)

    def unknown(self, is_in_group=False):
        """The fields 1 to 3 are unknown too, with the wrong wire type."""
        kind = self.random.choice([VARINT, FIXED64, DELIMITED, START_GROUP, FIXED32])
        number = self.random.choice([4, 15, 16, 2**29 - 1, *KINDS * (is_in_group or kind in (FIXED64, START_GROUP))])
        tag = self.varint(number << 3 | kind)
        if kind == START_GROUP:
            inside = b"".join(self.unknown(True) for _ in range(self.random.randrange(3)))
            return tag + inside + self.varint(number << 3 | END_GROUP)
        if kind == VARINT:
            return tag + self.varint(self.integer(), 10)
        return tag + b"\4" * (kind == DELIMITED) + self.random.randbytes(8 if kind == FIXED64 else 4)

    def field(self, number, content):
        return self.varint(number << 3 | DELIMITED) + self.varint(len(content)) + content

    def message(self, fields):
        if self.uses("unknown fields", 0.1):
            fields.insert(self.random.randint(0, len(fields)), self.unknown())
        return b"".join(fields)

    def pieces(self, items, quirk):
        cuts = sorted(self.random.choices(range(len(items) + 1), k=self.random.randint(1, 2) * self.uses(quirk)))
        return [items[start:stop] for start, stop in zip([0, *cuts], [*cuts, len(items)], strict=True)]

    def integer(self):
        return self.random.choice([0, -1, 2**63 - 1, -(2**63), self.random.getrandbits(self.random.randint(1, 63))])

    def value(self, kind):
        if kind == INTEGERS:
            return self.varint(self.integer(), 10)
        if kind == FLOATS:
            return struct.pack("<f", self.random.choice([-0.0, 1e-45, float("inf"), float("nan"), *[0.1, -3e38] * 2]))
        return self.random.choice(self.strings)

    def items(self, kind, count):
        """The fields of a list."""
        values, fields = [self.value(kind) for _ in range(count)], []
        for piece in self.pieces(values, "split lists"):
            if kind == BYTES:
                fields += [self.field(1, value) for value in piece]
            elif self.uses("unpacked lists", 0.5):
                fields += [self.varint(8 | (FIXED32 if kind == FLOATS else VARINT)) + value for value in piece]
            elif piece or self.random.randrange(2):
                fields.append(self.field(1, b"".join(piece)))
        return fields

    def feature(self, kind, count):
        """The fields of a Feature."""
        if self.uses("no kind", 0.1):
            return []
        fields = []
        if self.uses("changes of kind"):  # What came before the last change is lost, even if it has the last kind.
            for other in (self.random.choice(KINDS), self.random.choice([k for k in KINDS if k != kind])):
                fields.append(self.field(other, self.message(self.items(other, self.random.randrange(6)))))
        if count is None and self.uses("empty lists"):
            return [*fields, self.field(self.random.choice([kind, kind % 3 + 1]) if not fields else kind, b"")]
        items = self.items(kind, count or self.random.randint(1, 5))
        return fields + [self.field(kind, self.message(piece)) for piece in self.pieces(items, "split lists")]

    def entry(self, name, kind, count):
        if name.endswith("steps"):
            steps = 2 if name == "steps" else self.random.randint(not self.uses("empty lists"), 3)
            inside = [self.field(1, self.message(self.feature(kind, count))) for _ in range(steps)]
        else:
            inside = self.feature(kind, count)
        fields = [self.field(2, self.message(piece)) for piece in self.pieces(inside, "repeated values")]
        if not inside and self.random.randrange(2):
            fields = []
        at = self.random.randint(0, len(fields)) if self.uses("value before key", 0.7) else 0
        fields.insert(at, self.field(1, name.encode()))
        if self.uses("repeated key fields"):
            fields.insert(self.random.randint(0, at), self.field(1, self.random.choice([b"a", b"replaced"])))
        return self.field(1, self.message(fields))

    def record(self):
        names, maps = [name for name in self.keys if not self.uses("absent keys", 0.2)], []
        if self.uses("any key order", 0.8):
            self.random.shuffle(names)
        for number in self.random.sample([1, 2], 2) if "any key order" in self.quirks else (1, 2):
            own = [name for name in names if name.endswith("steps") == (number == 2)]
            entries = [self.entry(name, self.random.choice(KINDS), None) for name in own if self.uses("repeated keys")]
            entries += [self.entry(name, *self.keys[name]) for name in own]
            maps += [self.field(number, self.message(piece)) for piece in self.pieces(entries, "repeated maps") if own]
        return self.message(maps)

    def damage(self, payload):
        at, byte = self.random.randrange(len(payload)), self.random.randbytes(1)
        before, old, after = payload[:at], payload[at], payload[at + 1 :]
        changed = bytes([old ^ 1 << self.random.randrange(8)])
        return before + self.random.choice([b"", after, byte + payload[at:], byte + after, *[changed + after] * 4])


def comparable(values):
    """Text as bytes, and floats so that NaN equals itself and -0.0 does not equal 0.0."""
    if isinstance(values, list):
        return [comparable(value) for value in values]
    return values.encode() if isinstance(values, str) else repr(values) if isinstance(values, float) else values


@pytest.fixture(scope="module")
def parse(tf):
    """A payload's values by key and by whether that is a feature list's. Raises DecodeError.

    Python's protobuf drops a map's entry that has an unknown field, where that of C++ keeps it. So the values come from
    the same messages with the maps declared as lists, and must agree wherever no entry has such a field.
    """
    pool, example = descriptor_pool.DescriptorPool(), tf.train.SequenceExample.DESCRIPTOR
    for file in (*example.file.dependencies, example.file):
        description = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
        for nested in (nested for message in description.message_type for nested in message.nested_type):
            nested.options.map_entry = False
        pool.Add(description)
    without_maps = message_factory.GetMessageClass(pool.FindMessageTypeByName(example.full_name))

    def values(feature):
        return comparable(list(getattr(feature, kind).value)) if (kind := feature.WhichOneof("kind")) else None

    def row(features, feature_lists):
        steps = {(key, True): [values(step) or [] for step in own.feature] for key, own in feature_lists}
        return {(key, False): values(feature) for key, feature in features} | steps

    def parse(payload):
        listed = without_maps.FromString(payload)
        maps = listed.context.feature, listed.feature_lists.feature_list
        found = row(*([(pair.key, pair.value) for pair in pairs] for pairs in maps))
        if not any(len(unknown_fields.UnknownFieldSet(pair)) for pairs in maps for pair in pairs):
            stock = tf.train.SequenceExample.FromString(payload)
            assert found == row(stock.context.feature.items(), stock.feature_lists.feature_list.items())
            context = tf.train.Example.FromString(payload).features.feature.items()
            assert found == row(context, stock.feature_lists.feature_list.items())
        return found

    return parse


def framed(payload):
    def with_checksum(data):
        crc = crc32.iscsi(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    return with_checksum(struct.pack("<Q", len(payload))) + with_checksum(payload)


def read(payloads, way):
    folder = Path(mkdtemp(dir="."))
    (folder / "records.tfrecord").write_bytes(b"".join(map(framed, payloads)))
    manifest = (
        npy2tfrec.index(folder) if way == "index" else npy2tfrec.convert(folder / "records.tfrecord", folder / "out")
    )
    return npy2tfrec.rows(manifest).to_arrow().to_pydict()


def check(found, rows):
    """Where every list has one value, we give that value in its place."""
    keys = {key for row in rows for key in row}
    for name, has_steps in keys:
        expected = [row.get((name, has_steps)) for row in rows]
        lists = [own for value in expected if value is not None for own in (value if has_steps else [value])]
        if lists and all(len(own) == 1 for own in lists):
            expected = [value and ([own[0] for own in value] if has_steps else value[0]) for value in expected]
        column = found.pop(f"{name}/steps" if has_steps and (name, False) in keys else name)
        assert comparable(column) == expected, name
    assert not found


def has_two_kinds(rows):
    kinds = set()
    for (name, has_steps), value in (item for row in rows for item in row.items()):
        kinds |= {(name, has_steps, type(own[0])) for own in (value if has_steps else [value]) if own}
    return len(kinds) > len({kind[:2] for kind in kinds})


both_ways = pytest.mark.parametrize("way", ["convert", "index"])


@both_ways
@pytest.mark.parametrize("quirk", ["none", *sorted(QUIRKS)])
def test_each_quirk_gives_protobufs_values(parse, quirk, way):
    for seed in range(2):
        writer = Writer(seed, {quirk}, sequences=bool(seed))
        payloads = [writer.record() for _ in range(20)]
        check(read(payloads, way), [parse(payload) for payload in payloads])


@both_ways
@pytest.mark.parametrize("seed", range(12))
def test_quirks_together_give_protobufs_values(parse, seed, way):
    quirks = QUIRKS if seed < 4 else set(random.Random(seed).sample(sorted(QUIRKS), 7))
    writer = Writer(seed, quirks, sequences=bool(seed % 2))
    payloads = [writer.record() for _ in range(70)]
    check(read(payloads, way), [parse(payload) for payload in payloads])


@pytest.mark.slow
@both_ways
@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_record_is_refused_or_read_as_protobuf_reads_it(parse, seed, way):
    writer = Writer(seed + 4 * (way == "index"), QUIRKS, sequences=bool(seed % 2))
    sound, rejected, accepted = [writer.record() for _ in range(12)], 0, 0
    rows = [parse(payload) for payload in sound]
    while rejected < 50 or accepted < 12:
        payload = writer.damage(writer.random.choice(sound))
        try:
            row = parse(payload)
        except DecodeError:
            rejected += 1
            with pytest.raises(npy2tfrec.SourceError, match="record 12 .* is not an Example"):
                read([*sound, payload], way)
            continue
        if has_two_kinds([*rows, row]):
            with pytest.raises(npy2tfrec.SourceError, match=r"has \w+_list and .* has \w+_list"):
                read([*sound, payload], way)
        elif way == "convert" and any(not name for name, _ in row):
            with pytest.raises(npy2tfrec.UsageError, match="cannot be named ''"):
                read([*sound, payload], way)
        elif (accepted := accepted + 1) <= 12:
            check(read([*sound, payload], way), [*rows, row])


ONE = field(INTEGERS, field(1, b"\1"))
CUT = field(INTEGERS, field(1, b"\x80"))
SOUND = field(1, entry(b"a", ONE))


@both_ways
def test_a_feature_list_with_no_kind_keeps_its_steps(parse, way):
    payloads = [SOUND + field(2, entry(b"s", field(1) * 2)), SOUND + field(2, entry(b"s", b"")), SOUND]
    check(read(payloads, way), [parse(payload) for payload in payloads])


def groups(depth):
    return varint(9 << 3 | START_GROUP) * depth + varint(9 << 3 | END_GROUP) * depth


REJECTED = {
    "damage in a replaced entry": field(1, entry(b"a", CUT), entry(b"a", ONE)),
    "damage in a replaced feature list": SOUND + field(2, entry(b"s", field(1, CUT)), entry(b"s", field(1, ONE))),
    "damage in a replaced list": field(1, entry(b"a", field(FLOATS, field(1, b"odd")) + ONE)),
    "a key that is not UTF-8": SOUND + field(1, entry(b"\xed\xa0\x80", ONE)),
    "a replaced key that is not UTF-8": field(1, field(1, field(1, b"\xff"), field(1, b"a"), field(2, ONE))),
    "a tag of six bytes": varint(SOUND[0], 6) + SOUND[1:],
    "a length of six bytes": SOUND[:1] + varint(SOUND[1], 6) + SOUND[2:],
    "a length past the end": SOUND[:1] + varint(2**32 - 1) + SOUND[2:],
    "a number of eleven bytes": field(1, entry(b"a", field(INTEGERS, field(1, varint(1, 11))))),
    "the field 0": SOUND + b"\0\0",
    "the wire type 6": SOUND + b"\x26\0",
    "a group that does not end": SOUND + groups(1)[:1],
    "a group that did not start": SOUND + groups(1)[1:],
    "a group that ends as another": SOUND + groups(1)[:1] + varint(8 << 3 | END_GROUP),
    "groups too deep": SOUND + field(2, entry(b"s", field(1, field(INTEGERS, groups(96))))),
    "groups deep enough to fill a stack": SOUND + groups(1_000_000),
}


@pytest.mark.parametrize("name", REJECTED)
def test_what_protobuf_rejects_is_refused(parse, name):
    with pytest.raises(DecodeError):
        parse(REJECTED[name])
    with pytest.raises(npy2tfrec.SourceError, match="record 1 .* is not an Example"):
        read([SOUND, REJECTED[name]], "convert")
