package flat_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/ireerun/ireerun/internal/flat"
)

// The fields of the sample's root. A child has only a name.
const (
	fieldName = iota
	fieldNarrow
	fieldWide
	fieldPair
	fieldShorts
	fieldChild
	fieldChildren
	fieldUnset
	fieldCount
)

// sample has the FlatBuffers library write a buffer that lists one child a number of times.
func sample(childName string, times int) []byte {
	b := flatbuffers.NewBuilder(0)
	name := b.CreateString(childName)
	b.StartObject(1)
	b.PrependUOffsetTSlot(fieldName, name, 0)
	child := b.EndObject()
	children := b.CreateVectorOfTables(slices.Repeat([]flatbuffers.UOffsetT{child}, times))

	b.StartVector(2, 2, 2)
	b.PrependUint16(6)
	b.PrependUint16(5)
	shorts := b.EndVector(2)

	name = b.CreateString("root")
	b.StartObject(fieldCount)
	b.PrependUOffsetTSlot(fieldName, name, 0)
	b.PrependUint32Slot(fieldNarrow, 1<<31+7, 0)
	b.PrependUint64Slot(fieldWide, 1<<40+9, 0)
	b.PrependUint16(4)
	b.PrependUint16(3)
	b.PrependStructSlot(fieldPair, b.Offset(), 0)
	b.PrependUOffsetTSlot(fieldShorts, shorts, 0)
	b.PrependUOffsetTSlot(fieldChild, child, 0)
	b.PrependUOffsetTSlot(fieldChildren, children, 0)
	b.Finish(b.EndObject())
	return b.FinishedBytes()
}

// readAll reads every field of the sample's schema, and returns the length of all the names.
func readAll(data []byte) (nameBytes int, err error) {
	reader := flat.NewReader(data)
	root := reader.Root()
	root.Uint32(fieldNarrow)
	root.Uint64(fieldWide)
	root.Struct(fieldPair, 4)
	root.Vector(fieldShorts, 2)
	named := append(root.Tables(fieldChildren), root, root.Table(fieldChild), flat.Element(root, fieldChildren, 1))
	for _, table := range named {
		nameBytes += len(table.Bytes(fieldName))
	}
	return nameBytes, reader.Err()
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %#v, want %#v", what, got, want)
	}
}

func TestEveryKindOfField(t *testing.T) {
	data := sample("child", 3)
	reader := flat.NewReader(data)
	root := reader.Root()
	want(t, "the name", flat.Text(root, fieldName), "root")
	want(t, "the uint32", root.Uint32(fieldNarrow), 1<<31+7)
	want(t, "the uint64", root.Uint64(fieldWide), 1<<40+9)
	want(t, "the struct", string(root.Struct(fieldPair, 4)), "\x03\x00\x04\x00")
	want(t, "the vector", string(root.Vector(fieldShorts, 2)), "\x05\x00\x06\x00")
	want(t, "the child's name", string(root.Table(fieldChild).Bytes(fieldName)), "child")
	want(t, "the number of tables", len(root.Tables(fieldChildren)), 3)
	want(t, "the count", flat.Count(root, fieldChildren), 3)
	want(t, "the last element's name", flat.Text(flat.Element(root, fieldChildren, 2), fieldName), "child")
	start, _ := flat.LocateBytes(root, fieldName)
	want(t, "the name's position", start, bytes.Index(data, []byte("root")))
	want(t, "the error", reader.Err(), nil)
}

func TestWhatIsAbsentReadsAsZero(t *testing.T) {
	reader := flat.NewReader(sample("child", 3))
	root := reader.Root()
	for _, field := range []int{fieldUnset, 1000} {
		want(t, "a scalar", root.Uint64(field), 0)
		want(t, "a struct's length", len(root.Struct(field, 4)), 0)
		want(t, "a vector's length", len(root.Vector(field, 4)), 0)
		want(t, "a number of tables", len(root.Tables(field)), 0)
		want(t, "an absent table's name", flat.Text(root.Table(field), fieldName), "")
	}
	for _, index := range []int{-1, 3} {
		want(t, "a missing element's name", flat.Text(flat.Element(root, fieldChildren, index), fieldName), "")
	}
	want(t, "the error", reader.Err(), nil)
}

// withLongName returns a sample in which the root's name claims more bytes than there are.
func withLongName() []byte {
	data := sample("child", 1)
	binary.LittleEndian.PutUint32(data[bytes.Index(data, []byte("root"))-4:], 5000)
	return data
}

func TestDamageIsNamed(t *testing.T) {
	for text, data := range map[string][]byte{
		"it has 0 bytes, and refers to 4 at offset 0": nil,
		"refers to 4 at offset 200":                   {200, 0, 0, 0},
		"refers to 2 at offset -96":                   {4, 0, 0, 0, 100, 0, 0, 0},
		"refers to 5000 at":                           withLongName(),
		"overlap":                                     sample(strings.Repeat("x", 1000), 1000),
		"1048577 tables, and the limit is 1048576":    sample("child", 1<<20+1),
	} {
		if _, err := readAll(data); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
}

func TestEveryFieldIsAbsentAfterAnError(t *testing.T) {
	reader := flat.NewReader(withLongName())
	root := reader.Root()
	want(t, "the damaged name", flat.Text(root, fieldName), "")
	first := reader.Err()
	want(t, "a sound scalar", root.Uint32(fieldNarrow), 0)
	want(t, "a sound vector's length", len(root.Tables(fieldChildren)), 0)
	want(t, "the error", reader.Err(), first)
}

// FuzzReader wants no panic, and no more bytes of strings than the budget allows.
func FuzzReader(f *testing.F) {
	f.Add(sample("child", 3))
	f.Add(sample(strings.Repeat("x", 1000), 1000))
	f.Add(withLongName())
	f.Fuzz(func(t *testing.T, data []byte) {
		nameBytes, _ := readAll(data)
		if nameBytes > 4*len(data)+1<<16 {
			t.Fatalf("%d bytes became %d", len(data), nameBytes)
		}
	})
}
