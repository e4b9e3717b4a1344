package natives

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"

	"github.com/ireerun/ireerun/core/internal/command"
	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/quota"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

func parameterNatives() []native {
	const tables = " bytes bytes bytes"
	return []native{
		{"load", onQueue + "bytes? I i i" + tables, "r", queued(parametersLoad)},
		{"gather", onQueue + "bytes? buffer" + tables, "v", queued(parametersGather)},
		{"scatter", onQueue + "buffer bytes?" + tables, "v", queued(parametersScatter)},
	}
}

// span is part of a parameter, and its place in a buffer.
type span struct {
	parameterEntry
	offset, bufferOffset, length int64
}

func (s span) inFile() memory.Range {
	return memory.Range{Block: s.file.Block, Offset: s.Offset + s.offset, Length: s.length}
}

// spans reads the three tables that every native of io_parameters ends with.
func (h *Host) spans(scope string, tables []vm.Value) ([]span, error) {
	const keySize, placeSize = 8, 24
	keyTable, keyData, spanTable := tables[0], bytesOf(tables[1]), tables[2]
	keys, err := dataOf(keyTable)
	if err != nil {
		return nil, err
	}
	places, err := dataOf(spanTable)
	if err != nil {
		return nil, err
	}
	count := len(keys) / keySize
	if len(keys) != count*keySize || len(places) != count*placeSize {
		return nil, status.Errorf(status.InvalidArgument, "the module's tables of parameter keys and spans do not match")
	}
	if err := h.borrow(spanSize * int64(count)); err != nil {
		return nil, err
	}
	le := binary.LittleEndian
	spans := make([]span, count)
	for i := range spans {
		if err := status.FromContext(h.Context); err != nil {
			return nil, err
		}
		keyEntry, place := keys[i*keySize:], places[i*placeSize:]
		keyOffset, keyLength := int64(le.Uint32(keyEntry)), int64(le.Uint32(keyEntry[4:]))
		key, err := slice(keyData, keyOffset, keyLength)
		if err != nil {
			return nil, err
		}
		key = key[:min(len(key), longestName+1)] // No file has a longer one.
		s := span{offset: int64(le.Uint64(place)), bufferOffset: int64(le.Uint64(place[8:])), length: int64(le.Uint64(place[16:]))}
		s.parameterEntry, err = h.Env.Parameters.find(scope, string(key), s.offset+s.length)
		if err != nil {
			return nil, err
		}
		if s.offset < 0 || s.length < 0 || s.length > s.Length-s.offset {
			return nil, status.Errorf(status.OutOfRange, "parameter %q has %d bytes in %s, but the module needs %d at offset %d; "+
				"the file is for another model, or of another element type", key, s.Length, s.file.Name, s.length, s.offset)
		}
		spans[i] = s
	}
	return spans, nil
}

func parametersLoad(q queueOp, args, results []vm.Value) error {
	scope, kind, tables := textOf(args[0]), kindOf(args[2], args[3]), args[4:]
	spans, err := q.spans(scope, tables)
	if err != nil {
		return err
	}
	session, err := q.deviceSession()
	if err != nil {
		return err
	}
	list := vm.NewList()
	results[0].Ref = list
	quota.AddUntilCollected(q.Quota, list, spanSize*int64(1+len(spans)))
	return session.Once(q.step(), func(r *command.Recording) error {
		for _, s := range spans {
			if err := cmp.Or(status.FromContext(q.Context), q.Quota.Check()); err != nil {
				return err
			}
			if err := q.loadSpan(session, r, s, kind, list); err != nil {
				return err
			}
		}
		return nil
	})
}

// loadSpan appends a buffer to list: the span in its file, a copy that a clone has made, or else new memory that r fills.
func (h *Host) loadSpan(session *device.Session, r *command.Recording, s span, kind bufferKind, list *vm.List) error {
	appendBuffer := func(owned memory.Range) {
		buffer := NewBuffer(owned)
		buffer.countIn(h.Quota)
		list.Append(vm.Value{Ref: buffer}, 'r')
		buffer.Release()
	}
	env, mappable := h.Env, s.Splat == nil && !s.writable
	if mapped := s.inFile(); mappable && usableInPlace(session, kind, mapped.Offset) {
		mapped.Block.Retain()
		appendBuffer(mapped)
		return nil
	}
	key := copyKey{session, s.file, s.Key, s.offset, s.length}
	mayBeWritten := s.writable || !kind.immutable() || env.WritableConstants && s.length <= smallConstant
	if !mayBeWritten {
		if shared, ok := env.Copies.find(key); ok {
			appendBuffer(shared)
			return nil
		}
	}
	target, err := env.heap(session, kind).Allocate(h.Context, s.length, nil)
	if err != nil {
		return err
	}
	appendBuffer(target)
	if initializing := target.Block.Constant(); initializing {
		if !mayBeWritten {
			env.copied.add(key, target)
			h.Quota.Add(bufferSize + spanSize) // The list of copies may keep the block for good.
		}
		if mappable && !session.Info.Private && !session.Memory.Guarded() {
			env.copied.unaligned[s.file] += s.length
		}
	}
	return s.copyTo(r, target)
}

func parametersGather(q queueOp, args, _ []vm.Value) error {
	scope, buffer, tables := textOf(args[0]), bufferOf(args[1]), args[2:]
	spans, err := q.spans(scope, tables)
	if err != nil {
		return err
	}
	return q.once(func(r *command.Recording) error {
		for _, s := range spans {
			target, err := buffer.Slice(s.bufferOffset, s.length)
			if err != nil {
				return err
			}
			if err := s.copyTo(r, target); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s span) copyTo(r *command.Recording, target memory.Range) error {
	if s.Splat == nil {
		return r.Copy(command.Operand{Range: target}, command.Operand{Range: s.inFile()})
	}
	period := int64(len(s.Splat))
	pattern := bytes.Repeat(s.Splat, 8)[s.offset%period:]
	if fillable := 4%period == 0 && target.Offset%period == 0 && target.Length%period == 0; fillable {
		return r.Fill(command.Operand{Range: target}, binary.LittleEndian.Uint32(pattern), period)
	}
	// A longer pattern is written once, and then doubled.
	part := func(offset, length int64) command.Operand {
		length = min(length, target.Length-offset)
		return command.Operand{Range: memory.Range{Block: target.Block, Offset: target.Offset + offset, Length: length}}
	}
	first := part(0, period)
	if err := r.Update(first, pattern[:first.Length]); err != nil {
		return err
	}
	for done := period; done < target.Length; done *= 2 {
		if err := r.Barrier(); err != nil {
			return err
		}
		next := part(done, done)
		if err := r.Copy(next, part(0, next.Length)); err != nil {
			return err
		}
	}
	return nil
}

// parametersScatter blocks, and writes from the host, so that a plugin's wild write cannot reach the file.
func parametersScatter(q queueOp, args, _ []vm.Value) error {
	buffer, scope, tables := bufferOf(args[0]), textOf(args[1]), args[2:]
	spans, err := q.spans(scope, tables)
	if err != nil {
		return err
	}
	sources := make([]memory.Range, len(spans))
	for i, s := range spans {
		if !s.writable || s.Splat != nil {
			return status.Errorf(status.PermissionDenied,
				"the module writes parameter %q, but in %s that is a splat, or the file was opened read-only; "+
					"in Go, use core.WithWritableParameters", s.Key, s.file.Name)
		}
		sources[i], err = buffer.Slice(s.bufferOffset, s.length)
		if err != nil {
			return err
		}
	}
	return q.onHost(func() error {
		for i, s := range spans {
			if err := s.write(q.Context, sources[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

// write copies source to the span's place in its file. It goes in steps, so that the host holds little of it.
func (s span) write(ctx context.Context, source memory.Range) error {
	const step = 4 << 20
	room := make([]byte, min(s.length, step))
	for done := int64(0); done < s.length; done += step {
		if err := status.FromContext(ctx); err != nil {
			return err
		}
		data := room[:min(s.length-done, step)]
		part := memory.Range{Block: source.Block, Offset: source.Offset + done, Length: int64(len(data))}
		if err := part.Read(ctx, data); err != nil {
			return err
		}
		if _, err := s.file.Handle().WriteAt(data, s.inFile().Offset+done); err != nil {
			return status.Errorf(status.DataLoss, "cannot write parameter %q: %w", s.Key, err)
		}
	}
	return nil
}
