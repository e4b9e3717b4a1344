package memory

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	// transferStep bounds the host memory through which private memory is read and written.
	transferStep = 32 << 20
	// copyStep is how much the host copies before it looks whether it should go on.
	copyStep = 4 << 20
)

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

// End returns the offset just past r.
func (r Range) End() int64 { return r.Offset + r.Length }

// Err returns why the content is lost, or nil.
func (r Range) Err() error {
	err := r.Block.segment.Err()
	if err != nil && status.Of(err) == status.DeviceLost {
		return fault.LostTensor(err)
	}
	return err
}

// Host returns the bytes themselves, or nil if the host has not mapped them.
func (r Range) Host() []byte {
	if host := r.Block.segment.host; host != nil {
		return host[r.Offset:r.End():r.End()]
	}
	return nil
}

// CheckWritable returns why the range cannot be written, or nil.
func (r Range) CheckWritable() error {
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
	if host := r.Host(); host != nil {
		return r.inSteps(ctx, func(from, to int64) error {
			copy(data[from:to], host[from:to])
			return r.Err()
		})
	}
	if file := r.Block.file; file != nil {
		return r.inSteps(ctx, func(from, to int64) error {
			_, err := file.ReadAt(data[from:to], r.Offset+from)
			return err
		})
	}
	return r.throughStaging(ctx, func(part, staging Range, offset int64) error {
		if err := r.Block.Pool().copyNow(ctx, staging, part); err != nil {
			return err
		}
		return staging.Read(ctx, data[offset:][:part.Length])
	})
}

// Write copies data, which is as long, into the range.
func (r Range) Write(ctx context.Context, data []byte) error {
	if err := r.CheckWritable(); err != nil {
		return err
	}
	if host := r.Host(); host != nil {
		return r.inSteps(ctx, func(from, to int64) error {
			copy(host[from:to], data[from:to])
			return nil
		})
	}
	return r.throughStaging(ctx, func(part, staging Range, offset int64) error {
		if err := staging.Write(ctx, data[offset:][:part.Length]); err != nil {
			return err
		}
		return r.Block.Pool().copyNow(ctx, part, staging)
	})
}

// Clear fills the range with zeros.
func (r Range) Clear(ctx context.Context) error {
	if host := r.Host(); host != nil {
		return r.inSteps(ctx, func(from, to int64) error {
			clear(host[from:to])
			return nil
		})
	}
	p := r.Block.Pool()
	return p.runNow(ctx, func(step sched.Step) error { return p.transfers.Zero(step, r) })
}

// Lend gives use the bytes, or a copy that is written back if write is set.
func (r Range) Lend(ctx context.Context, write bool, use func([]byte)) error {
	err := r.Err()
	if write {
		err = r.CheckWritable()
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
	use(data)
	if !write {
		return nil
	}
	return r.Write(ctx, data)
}

// inSteps calls step for each part of the range, and stops early if the context ends or the device does.
func (r Range) inSteps(ctx context.Context, step func(from, to int64) error) error {
	for from := int64(0); from < r.Length; from += copyStep {
		if from > 0 {
			if err := cmp.Or(status.FromContext(ctx), r.Err()); err != nil {
				return fmt.Errorf("%w while copying %s", err, fault.Bytes(r.Length))
			}
		}
		if err := step(from, min(from+copyStep, r.Length)); err != nil {
			return err
		}
	}
	return nil
}

// throughStaging calls step for each part of private memory, with host memory of the same length to pass it through.
func (r Range) throughStaging(ctx context.Context, step func(part, staging Range, offset int64) error) error {
	staging, err := r.Block.Pool().Allocate(ctx, min(r.Length, transferStep), Staging)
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

func (p *Pool) copyNow(ctx context.Context, target, source Range) error {
	return p.runNow(ctx, func(step sched.Step) error { return p.transfers.Copy(step, target, source) })
}

// runNow waits for the work that submit queues.
func (p *Pool) runNow(ctx context.Context, submit func(sched.Step) error) error {
	call := new(sched.Call)
	if err := p.ordinary.account.domain.Begin(call, sched.Request{Context: ctx, Name: "a transfer", Fenced: true}); err != nil {
		return err
	}
	err := submit(sched.Step{Call: call, Signal: call.Done()})
	if err == nil {
		err = call.Wait(call.Done(), sched.Forever, nil)
	}
	return call.End(err)
}
