package natives

import (
	"encoding/binary"
	"fmt"

	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	// kernelAlignment is what compiled kernels assume of a binding.
	kernelAlignment = 64
	// smallConstant is the largest that is copied for the sake of [Assets.WritableConstants].
	smallConstant = 1 << 20
)

type allocator struct {
	uncounted
	device *device.Device
}

func (*allocator) RefType() string { return "hal.allocator" }

func bufferNatives() []native {
	return []native{
		{"allocator.select", "i i I [ device I ]", "rI", allocatorSelect},
		{"allocator.allocate", "allocator I i i I", "r", allocatorAllocate},
		{"allocator.import", "allocator i I i i bytes I I", "r", allocatorImport},
		{"buffer.assert", "buffer bytes allocator? I i i", "v", bufferAssert},
		{"buffer.allocation.preserve", "buffer", "v", bufferPreserve},
		{"buffer.allocation.discard", "buffer", "i", bufferDiscard},
		{"buffer.allocation.is_terminal", "buffer", "i", bufferIsTerminal},
		{"buffer.load", "buffer I i", "i", bufferLoad},
		{"buffer.store", "i buffer I i", "v", bufferStore},
	}
}

// allocatorSelect returns the first device and queue affinity that it is offered.
func allocatorSelect(_ *Host, args, results []vm.Value) error {
	offered, _ := group(args[3:], 2)
	if len(offered) == 0 {
		return status.Errorf(status.InvalidArgument, "there is no device to select from")
	}
	copy(results, offered)
	return nil
}

func allocatorAllocate(h *Host, args, results []vm.Value) error {
	from, kind, size := args[0].Ref.(*allocator), kindOf(args[2], args[3]), i64(args[4])
	s, err := h.Env.Session(h.Context, from.device)
	if err != nil {
		return err
	}
	r, err := h.Env.heap(s, kind).Allocate(h.Context, size, nil)
	if err != nil {
		return err
	}
	results[0].Ref = NewBuffer(r)
	return nil
}

// allocatorImport uses a constant where it lies in the module's file, if the device can.
func allocatorImport(h *Host, args, results []vm.Value) error {
	from, onlyTry, kind := args[0].Ref.(*allocator), args[1].Bits != 0, kindOf(args[3], args[4])
	source, offset, length := bytesOf(args[5]), i64(args[6]), i64(args[7])
	s, err := h.Env.Session(h.Context, from.device)
	if err != nil {
		return err
	}
	mustCopy := h.Env.WritableConstants && length <= smallConstant
	whole, inFile := h.Env.inFile(source)
	if inFile && !mustCopy && usableInPlace(s, kind, whole.Offset+offset) {
		buffer, err := BufferOver(whole, offset, length)
		if err == nil {
			results[0].Ref = buffer
		}
		return err
	}
	if onlyTry {
		return nil // The module then allocates, and reads from a file.
	}
	shared, err := h.share(s.Memory, source, offset, length)
	if err != nil {
		return err
	}
	defer shared.Block.Release()
	target, err := h.Env.heap(s, kind).Allocate(h.Context, shared.Length, nil)
	if err != nil {
		return err
	}
	results[0].Ref = NewBuffer(target)
	return h.runNow(func(step sched.Step) error { return s.Copy(step, target, shared) })
}

func usableInPlace(s *device.Session, kind bufferKind, fileOffset int64) bool {
	return !s.Info.Private && !s.Memory.Guarded() && kind.immutable() && fileOffset%kernelAlignment == 0
}

func bufferAssert(_ *Host, args, _ []vm.Value) error {
	buffer, name, needed := bufferOf(args[0]), args[1], i64(args[3])
	if err := buffer.checkPacking(needed); err != nil {
		return err
	}
	if buffer.Length < needed {
		return status.Errorf(status.InvalidArgument, "%s has %d bytes, but at least %d are needed", textOf(name), buffer.Length, needed)
	}
	return nil
}

func bufferPreserve(_ *Host, args, _ []vm.Value) error {
	bufferOf(args[0]).Block.Preserved.Add(1)
	return nil
}

func bufferDiscard(_ *Host, args, results []vm.Value) error {
	preserved := bufferOf(args[0]).Block.Preserved.Add(-1)
	results[0] = flag(preserved == -1)
	return nil
}

func bufferIsTerminal(_ *Host, args, results []vm.Value) error {
	results[0] = flag(bufferOf(args[0]).Block.Preserved.Load() == 0)
	return nil
}

// word returns the range that a load or a store moves.
func word(buffer *Buffer, offset, length int64) (memory.Range, error) {
	if length < 0 || length > 4 {
		return memory.Range{}, status.Errorf(status.InvalidArgument, "a load or store moves at most 4 bytes, not %d", length)
	}
	return buffer.Slice(offset, length)
}

func bufferLoad(h *Host, args, results []vm.Value) error {
	buffer, offset, length := bufferOf(args[0]), i64(args[1]), i32(args[2])
	r, err := word(buffer, offset, length)
	if err != nil {
		return err
	}
	var data [4]byte
	if err := r.Read(h.Context, data[:r.Length]); err != nil {
		return fmt.Errorf("cannot read a buffer: %w", err)
	}
	results[0].Bits = uint64(binary.LittleEndian.Uint32(data[:]))
	return nil
}

func bufferStore(h *Host, args, _ []vm.Value) error {
	value, buffer, offset, length := u32(args[0]), bufferOf(args[1]), i64(args[2]), i32(args[3])
	r, err := word(buffer, offset, length)
	if err != nil {
		return err
	}
	return r.Write(h.Context, binary.LittleEndian.AppendUint32(nil, value)[:r.Length])
}
