package natives

import (
	"encoding/binary"
	"fmt"

	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

// kernelAlignment is what compiled kernels assume of a binding.
const kernelAlignment = 64

const smallConstant = 1 << 20

type allocator struct {
	Uncounted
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

func allocatorSelect(_ *Call, args, results []vm.Value) error {
	offered, _ := group(args[3:], 2)
	if len(offered) == 0 {
		return status.Errorf(status.InvalidArgument, "there is no device to select from")
	}
	results[0], results[1] = offered[0], offered[1]
	return nil
}

func allocatorAllocate(c *Call, args, results []vm.Value) error {
	s, err := c.Env.Session(c.Context, args[0].Ref.(*allocator).device)
	if err != nil {
		return err
	}
	r, err := c.allocate(s, args[2].Bits, args[3].Bits, i64(args[4]))
	if err == nil {
		results[0].Ref = NewBuffer(r)
	}
	return err
}

// allocatorImport uses a constant where it lies in the module's file, if the device can.
func allocatorImport(c *Call, args, results []vm.Value) error {
	try, memoryType, usage, source, offset, length := args[1].Bits != 0, args[3].Bits, args[4].Bits, bytesOf(args[5]), i64(args[6]), i64(args[7])
	s, err := c.Env.Session(c.Context, args[0].Ref.(*allocator).device)
	if err != nil {
		return err
	}
	mustCopy := c.Env.WritableConstants && length <= smallConstant
	if whole, ok := c.inFile(source); ok && !mustCopy && usableInPlace(s, usage, whole.Offset+offset) {
		buffer, err := BufferOver(whole, offset, length)
		if err == nil {
			results[0].Ref = buffer
		}
		return err
	}
	if try {
		return nil // The module then allocates, and reads from a file.
	}
	shared, err := c.share(s, source, offset, length)
	if err != nil {
		return err
	}
	defer shared.Block.Release()
	r, err := c.allocate(s, memoryType, usage, shared.Length)
	if err != nil {
		return err
	}
	results[0].Ref = NewBuffer(r)
	return c.finish(func(done sched.Points) error { return s.Copy(&c.Call, nil, done, r, shared, c.origin()) })
}

func usableInPlace(s *device.Session, usage uint64, fileOffset int64) bool {
	return !s.Info.Private && usage&usageImmutable != 0 && fileOffset%kernelAlignment == 0
}

// finish waits for the work that submit queues.
func (c *Call) finish(submit func(done sched.Points) error) error {
	done := c.MakeFence(new(sched.Timeline), c.thread.Site())
	if err := submit(done); err != nil {
		return err
	}
	return c.Wait(done, sched.Forever, c.origin())
}

func bufferAssert(_ *Call, args, _ []vm.Value) error {
	if buffer, needed := bufferOf(args[0]), i64(args[3]); buffer.Length < needed {
		return status.Errorf(status.InvalidArgument, "%s has %d bytes, but at least %d are needed", textOf(args[1]), buffer.Length, needed)
	}
	return nil
}

func bufferPreserve(_ *Call, args, _ []vm.Value) error {
	bufferOf(args[0]).Block.Preserved.Add(1)
	return nil
}

func bufferDiscard(_ *Call, args, results []vm.Value) error {
	results[0] = flag(bufferOf(args[0]).Block.Preserved.Add(-1) == -1)
	return nil
}

func bufferIsTerminal(_ *Call, args, results []vm.Value) error {
	results[0] = flag(bufferOf(args[0]).Block.Preserved.Load() == 0)
	return nil
}

// word returns the range that a buffer, an offset and a length of at most 4 name.
func word(args []vm.Value) (device.Range, error) {
	if length := i32(args[2]); length < 0 || length > 4 {
		return device.Range{}, status.Errorf(status.InvalidArgument, "a load or store moves at most 4 bytes, not %d", length)
	}
	return bufferOf(args[0]).Slice(i64(args[1]), i32(args[2]))
}

func bufferLoad(c *Call, args, results []vm.Value) error {
	r, err := word(args)
	if err != nil {
		return err
	}
	var data [4]byte
	if err := r.Read(c.Context, data[:r.Length]); err != nil {
		return fmt.Errorf("cannot read a buffer: %w", err)
	}
	results[0].Bits = uint64(binary.LittleEndian.Uint32(data[:]))
	return nil
}

func bufferStore(c *Call, args, _ []vm.Value) error {
	r, err := word(args[1:])
	if err != nil {
		return err
	}
	return r.Write(c.Context, binary.LittleEndian.AppendUint32(nil, uint32(args[0].Bits))[:r.Length])
}
