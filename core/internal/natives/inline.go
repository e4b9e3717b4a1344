package natives

import (
	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/vm"
)

func inlineNatives() []native {
	return []native{
		{"buffer.allocate", "i I", "rr", inlineAllocate},
		{"buffer.allocate.initialized", "i bytes I I", "rr", inlineAllocateInitialized},
		{"buffer.wrap", "bytes I I", "r", unsupported("hal_inline.buffer.wrap")},
		{"buffer.storage", "buffer", "r", inlineStorage},
		{"device.query.i64", "bytes bytes", "iI", inlineQuery},
	}
}

func inlineAllocate(c *Call, args, results []vm.Value) error {
	_, err := c.allocateInline(i64(args[1]), results)
	return err
}

func inlineAllocateInitialized(c *Call, args, results []vm.Value) error {
	data, err := slice(bytesOf(args[1]), i64(args[2]), i64(args[3]))
	if err != nil {
		return err
	}
	r, err := c.allocateInline(int64(len(data)), results)
	if err == nil {
		copy(r.Host(), data)
	}
	return err
}

// allocateInline returns one block both as a hal.buffer and as a vm.buffer.
func (c *Call) allocateInline(size int64, results []vm.Value) (device.Range, error) {
	s, err := c.Env.hostSession(c.Context)
	if err != nil {
		return device.Range{}, err
	}
	r, err := s.Allocate(c.Context, size, device.Ordinary)
	if err == nil {
		results[0].Ref, results[1].Ref = NewBuffer(r), storageOf(r)
	}
	return r, err
}

func storageOf(r device.Range) *vm.Buffer {
	r.Block.Retain()
	return vm.WrapBuffer(r.Host(), !r.Block.ReadOnly(), r.Block.Release)
}

func inlineStorage(c *Call, args, results []vm.Value) error {
	r := bufferOf(args[0]).Range
	if r.Host() != nil {
		results[0].Ref = storageOf(r)
		return r.Err()
	}
	data := make([]byte, r.Length)
	results[0].Ref = vm.NewBuffer(data, false)
	return r.Read(c.Context, data)
}

func inlineQuery(c *Call, args, results []vm.Value) error {
	s, err := c.Env.hostSession(c.Context)
	if err == nil {
		answer(&s.Info, args[0], args[1], results)
	}
	return err
}
