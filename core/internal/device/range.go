package device

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// transferStep bounds the host memory through which private memory is read and written.
const transferStep = 32 << 20

// Block is one allocation, or one whole file. It is freed with its last reference.
type Block struct {
	segment      *segment
	offset, size int64
	file         *File
	refs         atomic.Int32
	// Preserved is the count of hal.buffer.allocation.preserve, less that of discard.
	Preserved atomic.Int32
}

var blocks = sync.Pool{New: func() any { return new(Block) }}

// Retain adds a reference.
func (b *Block) Retain() { b.refs.Add(1) }

// Release drops a reference.
func (b *Block) Release() {
	switch {
	case b.refs.Add(-1) != 0:
	case b.file != nil:
		b.segment.close()
	default:
		b.segment.heap.free(b)
		*b = Block{}
		blocks.Put(b)
	}
}

// ReadOnly reports whether the block is a file or a sealed constant.
func (b *Block) ReadOnly() bool { return b.segment.readOnly.Load() }

// Constant reports whether the block is a file or a module's constant, sealed or not.
func (b *Block) Constant() bool { return b.file != nil || b.segment.heap.constant }

// Session returns the block's owner, or nil for a file.
func (b *Block) Session() *Session {
	if b.file != nil {
		return nil
	}
	return b.segment.heap.session
}

// Range is bytes of a block. It holds no reference of its own.
type Range struct {
	Block *Block
	// Offset counts from the start of the block's segment.
	Offset, Length int64
}

// Slice returns part of r. A length of -1 stands for the rest.
func (r Range) Slice(offset, length int64) (Range, error) {
	if length == -1 {
		length = r.Length - offset
	}
	if offset < 0 || length < 0 || offset > r.Length || length > r.Length-offset {
		return Range{}, status.Errorf(status.OutOfRange, "%d bytes at offset %d lie outside a buffer of %d bytes", length, offset, r.Length)
	}
	return Range{r.Block, r.Offset + offset, length}, nil
}

func (r Range) onWire() wire.Range {
	if r.Block == nil {
		return wire.Range{}
	}
	return wire.Range{Segment: r.Block.segment.id, Offset: r.Offset, Length: r.Length}
}

// Err returns why the content is lost, or nil.
func (r Range) Err() error {
	err := r.Block.segment.err()
	if status.Of(err) == status.DeviceLost {
		return fmt.Errorf("the tensor was lost with its device's process; make it again: %w", err)
	}
	return err
}

// Host returns the bytes themselves, or nil if the host has not mapped them.
func (r Range) Host() []byte {
	if host := r.Block.segment.host; host != nil {
		return host[r.Offset : r.Offset+r.Length : r.Offset+r.Length]
	}
	return nil
}

func (r Range) checkWritable() error {
	if r.Block.ReadOnly() {
		return status.Errorf(status.PermissionDenied, "the buffer is a constant of a module, and cannot be written")
	}
	return r.Err()
}

// Read copies the range into data, which is as long.
func (r Range) Read(ctx context.Context, data []byte) error {
	if err := r.Err(); err != nil {
		return err
	}
	switch host := r.Host(); {
	case host != nil:
		copy(data, host)
		return r.Err()
	case r.Block.file != nil:
		return r.Block.file.readAt(data, r.Offset)
	}
	return r.stepwise(ctx, func(part, staging Range, offset int64) error {
		if err := r.Block.Session().copyNow(ctx, staging, part); err != nil {
			return err
		}
		return staging.Read(ctx, data[offset:][:part.Length])
	})
}

// Write copies data, which is as long, into the range.
func (r Range) Write(ctx context.Context, data []byte) error {
	if err := r.checkWritable(); err != nil {
		return err
	}
	if host := r.Host(); host != nil {
		copy(host, data)
		return nil
	}
	return r.stepwise(ctx, func(part, staging Range, offset int64) error {
		copy(staging.Host(), data[offset:])
		return r.Block.Session().copyNow(ctx, part, staging)
	})
}

// Clear fills the range with zeros.
func (r Range) Clear(ctx context.Context) error {
	if host := r.Host(); host != nil {
		clear(host)
		return nil
	}
	s := r.Block.Session()
	return s.runNow(ctx, func(call *sched.Call, done sched.Points) error {
		return s.Once(call, nil, done, sched.Origin{}, func(rec *Recording) error { return rec.Fill(Operand{Range: r}, 0, 1) })
	})
}

// Lend gives use the bytes, or a copy that is written back if write is set.
func (r Range) Lend(ctx context.Context, write bool, use func([]byte)) error {
	err := r.Err()
	if write {
		err = r.checkWritable()
	}
	if err != nil {
		return err
	}
	if host := r.Host(); host != nil {
		use(host)
		return r.Err()
	}
	data := make([]byte, r.Length)
	if err := r.Read(ctx, data); err != nil {
		return err
	}
	if use(data); !write {
		return nil
	}
	return r.Write(ctx, data)
}

func (r Range) stepwise(ctx context.Context, step func(part, staging Range, offset int64) error) error {
	staging, err := r.Block.Session().Allocate(ctx, min(r.Length, transferStep), Staging)
	if err != nil {
		return err
	}
	defer staging.Block.Release()
	for offset := int64(0); offset < r.Length; offset += transferStep {
		staging.Length = min(transferStep, r.Length-offset)
		if err := step(Range{r.Block, r.Offset + offset, staging.Length}, staging, offset); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) copyNow(ctx context.Context, target, source Range) error {
	return s.runNow(ctx, func(call *sched.Call, done sched.Points) error {
		return s.Copy(call, nil, done, target, source, sched.Origin{})
	})
}

func (s *Session) runNow(ctx context.Context, submit func(*sched.Call, sched.Points) error) error {
	call := &sched.Call{Name: "a transfer", Context: ctx}
	done, err := s.set.Scheduler.Begin(call, nil, true)
	if err != nil {
		return err
	}
	if err = submit(call, done); err == nil {
		err = call.Wait(done, sched.Forever, sched.Origin{})
	}
	return call.End(err)
}
