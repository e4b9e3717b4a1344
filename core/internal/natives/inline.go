package natives

import (
	"github.com/ireerun/ireerun/core/internal/memory"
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

func inlineAllocate(h *Host, args, results []vm.Value) error {
	size := i64(args[1])
	_, err := h.allocateInline(size, results)
	return err
}

func inlineAllocateInitialized(h *Host, args, results []vm.Value) error {
	source, offset, length := bytesOf(args[1]), i64(args[2]), i64(args[3])
	data, err := slice(source, offset, length)
	if err != nil {
		return err
	}
	r, err := h.allocateInline(int64(len(data)), results)
	if err == nil {
		copy(r.Host(), data)
	}
	return err
}

// allocateInline returns one block both as a hal.buffer and as a vm.buffer.
func (h *Host) allocateInline(size int64, results []vm.Value) (memory.Range, error) {
	s, err := h.Env.hostSession(h.Context)
	if err != nil {
		return memory.Range{}, err
	}
	r, err := s.Memory.Allocate(h.Context, size, memory.Ordinary)
	if err == nil {
		results[0].Ref = NewBuffer(r)
		results[1].Ref = h.storageOf(r)
	}
	return r, err
}

func (h *Host) storageOf(r memory.Range) *vm.Buffer {
	q, block := h.Quota, r.Block
	q.Add(bufferSize)
	block.Retain()
	return vm.WrapBuffer(r.Host(), !block.ReadOnly(), func() {
		block.Release()
		q.Refund(bufferSize)
	})
}

func inlineStorage(h *Host, args, results []vm.Value) error {
	r := bufferOf(args[0]).Range
	if r.Host() != nil {
		results[0].Ref = h.storageOf(r)
		return r.Err()
	}
	q, size := h.Quota, bufferSize+r.Length
	if err := q.Take(size); err != nil {
		return err
	}
	data := make([]byte, r.Length)
	results[0].Ref = vm.WrapBuffer(data, false, func() { q.Refund(size) })
	return r.Read(h.Context, data)
}

func inlineQuery(h *Host, args, results []vm.Value) error {
	category, key := args[0], args[1]
	s, err := h.Env.hostSession(h.Context)
	if err == nil {
		answerQuery(s.Info, category, key, results)
	}
	return err
}
