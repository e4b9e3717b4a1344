package lane

import (
	"context"
	"encoding/binary"
	"math"
	"slices"
	"time"
	"unsafe"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	maxListDepth = 64
	maxBytes     = 4 << 30
)

var errMalformed = status.Errorf(status.Internal, "a request from Python is malformed")

// decoder reads one request. After its first error, every word reads as zero.
type decoder struct {
	// words are those not yet read.
	words []byte
	data  dataPart
	// copies is set if arrays must not lie in the window.
	copies bool
	err    error
	large  []largeValue
}

// largeValue is one whose data is still to come.
type largeValue struct {
	// slot is its place among the values.
	slot *any
	// array has no type if the value is bytes.
	array core.Array
	size  int
}

func (d *decoder) word() int64 {
	if d.err == nil && len(d.words) < wordSize {
		d.err = errMalformed
	}
	if d.err != nil {
		return 0
	}
	word := binary.LittleEndian.Uint64(d.words)
	d.words = d.words[wordSize:]
	return int64(word)
}

// length returns count, if the message has room for as many more words.
func (d *decoder) length(count int64) int {
	if count < 0 || count > int64(len(d.words))/wordSize {
		d.err = errMalformed
		return 0
	}
	return int(count)
}

func (d *decoder) head() Head {
	head := Head{
		Operation: int(d.word()),
		Target:    ID(d.word()),
		Made:      ID(d.word()),
		Function:  int(d.word()),
		Timeout:   time.Duration(d.word()),
	}
	for range d.length(d.word()) {
		head.Released = append(head.Released, ID(d.word()))
	}
	return head
}

func (d *decoder) list(count int64, depth int) []any {
	if depth > maxListDepth {
		d.err = errMalformed
		return nil
	}
	items := make([]any, d.length(count))
	for i := range items {
		d.value(&items[i], depth)
	}
	return items
}

func (d *decoder) value(slot *any, depth int) {
	kind := d.word()
	elementType := element.Type(d.word())
	number := d.word()
	switch kind {
	case kindNone:
	case kindInt:
		*slot = number
		if elementType == element.I32 {
			*slot = int32(number)
		}
	case kindFloat:
		float := math.Float64frombits(uint64(number))
		*slot = float
		if elementType == element.F32 {
			*slot = float32(float)
		}
	case kindArray:
		d.array(slot, elementType, number)
	case kindBytes:
		d.bytes(slot, number)
	case kindList:
		*slot = d.list(number, depth+1)
	case kindHandle:
		*slot = ID(number)
	default:
		d.err = errMalformed
	}
}

func (d *decoder) array(slot *any, elementType element.Type, rank int64) {
	array := core.Array{Type: core.ElementType(elementType), Shape: make([]int, d.length(rank))}
	for i := range array.Shape {
		array.Shape[i] = int(d.word())
	}
	size, err := element.ByteSize(elementType, array.Shape)
	if err != nil {
		d.err = err
		return
	}
	array.Data = d.data.take(size)
	if array.Data == nil {
		d.large = append(d.large, largeValue{slot: slot, array: array, size: size})
	} else if d.copies {
		array.Data = slices.Clone(array.Data)
	}
	*slot = array
}

func (d *decoder) bytes(slot *any, length int64) {
	if length < 0 || length > maxBytes {
		d.err = status.Errorf(status.InvalidArgument, "%d bytes were given, but the limit is %d GiB; use a file", length, maxBytes>>30)
		return
	}
	data := d.data.take(int(length))
	if data == nil {
		d.large = append(d.large, largeValue{slot: slot, size: int(length)})
	}
	*slot = core.Bytes(slices.Clone(data))
}

func (v largeValue) copyIn(pull func([]byte) error) error {
	v.array.Data = make([]byte, v.size)
	*v.slot = v.array
	if v.array.Type == 0 {
		*v.slot = core.Bytes(v.array.Data)
	}
	return pull(v.array.Data)
}

func (v largeValue) upload(ctx context.Context, device *core.Device, pull func([]byte) error) error {
	if v.array.Type == 0 {
		return v.copyIn(pull)
	}
	tensor, err := device.NewTensor(ctx, v.array.Type, v.array.Shape...)
	if err != nil {
		return err
	}
	*v.slot = tensor
	var pullErr error
	if err := core.Update(ctx, tensor, func(data []core.Raw) { pullErr = pull(bytesOf(data)) }); err != nil {
		return err
	}
	return pullErr
}

func bytesOf(data []core.Raw) []byte {
	return unsafe.Slice((*byte)(unsafe.SliceData(data)), len(data))
}
