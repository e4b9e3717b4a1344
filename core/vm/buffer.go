package vm

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/ireerun/ireerun/internal/bytecode"
	"github.com/ireerun/ireerun/internal/status"
)

// Buffer is bytes that bytecode can read and perhaps write: the type !vm.buffer.
type Buffer struct {
	data     []byte // Nil for external rodata, which is in constant.
	writable bool
	count    atomic.Int32
	global   atomic.Bool
	release  func()
	heap     *heap // Set if bytecode allocated the buffer.
	constant *constant
}

// constant is where rodata comes from.
type constant struct {
	*bytecode.Rodata
	module *Module

	mu     sync.Mutex // Guards storing loaded, so that the file is read once. Loading it needs no lock.
	loaded atomic.Pointer[[]byte]
}

// NewBuffer returns a buffer over data, without a copy. The caller owns its one reference.
func NewBuffer(data []byte, writable bool) *Buffer { return WrapBuffer(data, writable, nil) }

// WrapBuffer is like [NewBuffer], and calls release when the last reference goes.
func WrapBuffer(data []byte, writable bool, release func()) *Buffer {
	b := &Buffer{data: data, writable: writable, release: release}
	b.count.Store(1)
	return b
}

func newRodata(m *Module, rodata *bytecode.Rodata) *Buffer {
	return &Buffer{data: rodata.Inline, constant: &constant{Rodata: rodata, module: m}}
}

func (h *heap) newBuffer(size uint64) (*Buffer, error) {
	if err := h.charge(min(size, math.MaxUint64-objectSize)+objectSize, "buffer"); err != nil {
		return nil, err
	}
	b := h.spare.Swap(nil)
	if b != nil && uint64(len(b.data)) == size {
		clear(b.data)
	} else {
		b = &Buffer{data: make([]byte, size), writable: true, heap: h}
	}
	b.count.Store(1)
	return b, nil
}

func (h *heap) free(b *Buffer) {
	h.refund(uint64(len(b.data)) + objectSize)
	if len(b.data) <= largestSpare && !b.global.Load() {
		h.spare.Store(b)
	}
}

// counted reports whether anything happens when the last reference goes.
func (b *Buffer) counted() bool { return b != nil && (b.heap != nil || b.release != nil) }

// RefType returns "vm.buffer".
func (b *Buffer) RefType() string { return bufferType }

// Retain adds a reference. A module's constants have no count, and live as long as it does.
func (b *Buffer) Retain() {
	if b.counted() {
		b.count.Add(1)
	}
}

// Release drops a reference.
func (b *Buffer) Release() {
	if !b.counted() {
		return
	}
	if left := b.count.Add(-1); left != 0 {
		return
	}
	if b.heap != nil {
		b.heap.free(b)
	} else {
		b.release()
	}
}

// Len returns the size in bytes.
func (b *Buffer) Len() int64 {
	if b == nil {
		return 0
	}
	if b.constant != nil {
		return b.constant.Length
	}
	return int64(len(b.data))
}

// Writable reports whether the bytes may be changed.
func (b *Buffer) Writable() bool { return b != nil && b.writable }

// Bytes returns the content, not a copy, for as long as the caller holds a reference.
// The first call on a large constant reads it from the module's file; only that can fail.
func (b *Buffer) Bytes() ([]byte, error) {
	if b == nil {
		return nil, nil
	}
	if b.constant == nil || !b.constant.External {
		return b.data, nil
	}
	return b.constant.load()
}

// Origin returns where a module's constant lies in its file. For any other buffer, ok is false.
func (b *Buffer) Origin() (module *Module, fileOffset int64, ok bool) {
	if b == nil || b.constant == nil {
		return nil, 0, false
	}
	return b.constant.module, b.constant.Offset, true
}

func (c *constant) load() ([]byte, error) {
	if data := c.loaded.Load(); data != nil {
		return *data, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if data := c.loaded.Load(); data != nil {
		return *data, nil
	}
	if err := c.module.chargeConstant(c.Length); err != nil {
		return nil, err
	}
	data := make([]byte, c.Length)
	if err := bytecode.ReadFull(c.module.file, data, c.Offset); err != nil {
		c.module.constantBytes.Add(-c.Length)
		return nil, err
	}
	c.loaded.Store(&data)
	return data, nil
}

// chargeConstant counts a large constant that the host is about to read, and then keeps.
func (m *Module) chargeConstant(size int64) error {
	const untrustedLimit = 256 << 20
	total := m.constantBytes.Add(size)
	if m.code.Untrusted && total > untrustedLimit {
		m.constantBytes.Add(-size)
		return status.Errorf(status.ResourceExhausted,
			"cannot read a constant of %d bytes: the host holds %d of the module's constants, and the limit in a sandbox is %d",
			size, total-size, untrustedLimit)
	}
	return nil
}

// readable returns count elements of a buffer, from an offset in elements.
func readable(ref Ref, offset, count, elementSize uint64) ([]byte, error) {
	b, ok := ref.(*Buffer)
	if !ok {
		return nil, wrongType(ref, "!vm.buffer")
	}
	if elements := uint64(b.Len()) / elementSize; offset > elements || count > elements-offset {
		return nil, outOfBounds(offset, count, elementSize, b.Len())
	}
	data, err := b.Bytes()
	if err != nil {
		return nil, err
	}
	return data[offset*elementSize : (offset+count)*elementSize], nil
}

// writable is like readable, for elements that are about to change.
func (t *Thread) writable(ref Ref, offset, count, elementSize uint64) ([]byte, error) {
	if b, ok := ref.(*Buffer); ok {
		if !b.writable {
			return nil, status.Errorf(status.PermissionDenied, "cannot write to a read-only buffer")
		}
		t.StoredGlobal = t.StoredGlobal || b.global.Load()
	}
	return readable(ref, offset, count, elementSize)
}

func outOfBounds(offset, count, elementSize uint64, length int64) error {
	largest := math.MaxInt64 / int64(elementSize)
	overflowsAsBytes := max(int64(offset), int64(count)) > largest || min(int64(offset), int64(count)) < -largest
	if overflowsAsBytes {
		return status.Errorf(status.OutOfRange,
			"out-of-bounds access: %d elements of %d bytes at element offset %d, but the buffer length is %d bytes",
			int64(count), elementSize, int64(offset), length)
	}
	return status.Errorf(status.OutOfRange, "out-of-bounds access: %d bytes at offset %d, but the buffer length is %d",
		int64(count*elementSize), int64(offset*elementSize), length)
}
