package natives

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/paramfile"
	"github.com/ireerun/ireerun/internal/spell"
	"github.com/ireerun/ireerun/internal/status"
)

// Parameters are weights by scope and key.
type Parameters map[string]map[string]parameterEntry

type parameterEntry struct {
	paramfile.Entry
	file     *device.File
	writable bool
}

// Add indexes a file. A key that the scope has already keeps its first value.
func (p Parameters) Add(scope string, file *device.File, writable bool) error {
	entries, err := paramfile.Index(file.Handle(), file.Length)
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name, err)
	}
	if p[scope] == nil {
		p[scope] = map[string]parameterEntry{}
	}
	for _, entry := range entries {
		if _, taken := p[scope][entry.Key]; !taken {
			p[scope][entry.Key] = parameterEntry{entry, file, writable}
		}
	}
	return nil
}

func (p Parameters) find(scope, key string, needed int64) (parameterEntry, error) {
	if entry, ok := p[scope][key]; ok {
		return entry, nil
	}
	wanted, flag := fmt.Sprintf("the module needs parameter %q of scope %q (%d bytes)", key, scope, needed), "--parameters="+scope+"=FILE"
	if scope == "" {
		wanted, flag = fmt.Sprintf("the module needs parameter %q of the unnamed scope (%d bytes)", key, needed), "--parameters=FILE"
	}
	if keys, ok := p[scope]; ok {
		return parameterEntry{}, status.Errorf(status.NotFound, "%s, which its files lack; %s", wanted, spell.Hint(key, slices.Sorted(maps.Keys(keys))))
	}
	given := ""
	if len(p) > 0 {
		given = fmt.Sprintf(" (there are files for %q)", slices.Sorted(maps.Keys(p)))
	}
	return parameterEntry{}, status.Errorf(status.NotFound, "%s, but that scope has no file%s; pass %s, or core.WithParameters in Go", wanted, given, flag)
}

func parameterNatives() []native {
	const tables = " bytes bytes bytes"
	return []native{
		{"load", onQueue + "bytes? I i i" + tables, "r", parametersLoad},
		{"gather", onQueue + "bytes? buffer" + tables, "v", parametersGather},
		{"scatter", onQueue + "buffer bytes?" + tables, "v", parametersScatter},
	}
}

// span is part of a parameter, and its place in a buffer.
type span struct {
	parameterEntry
	offset, bufferOffset, length int64
}

func (s span) inFile() device.Range {
	return device.Range{Block: s.file.Block, Offset: s.Offset + s.offset, Length: s.length}
}

// spans reads the three tables at the end of args.
func (c *Call) spans(scope vm.Value, args []vm.Value) ([]span, error) {
	const keySize, spanSize = 8, 24
	tables := args[len(args)-3:]
	keys, err := dataOf(tables[0])
	if err != nil {
		return nil, err
	}
	places, err := dataOf(tables[2])
	if err != nil {
		return nil, err
	}
	if len(keys)%keySize != 0 || len(places) != len(keys)/keySize*spanSize {
		return nil, status.Errorf(status.InvalidArgument, "the module's tables of parameter keys and spans do not match")
	}
	le, name := binary.LittleEndian, textOf(scope)
	var spans []span
	for ; len(keys) > 0; keys, places = keys[keySize:], places[spanSize:] {
		key, err := slice(bytesOf(tables[1]), int64(le.Uint32(keys)), int64(le.Uint32(keys[4:])))
		if err != nil {
			return nil, err
		}
		s := span{offset: int64(le.Uint64(places)), bufferOffset: int64(le.Uint64(places[8:])), length: int64(le.Uint64(places[16:]))}
		if s.parameterEntry, err = c.Env.Parameters.find(name, string(key), s.offset+s.length); err != nil {
			return nil, err
		}
		if s.offset < 0 || s.length < 0 || s.length > s.Length-s.offset {
			return nil, status.Errorf(status.OutOfRange, "parameter %q has %d bytes in %s, but the module needs %d at offset %d; "+
				"the file is for another model, or of another element type", key, s.Length, s.file.Name, s.length, s.offset)
		}
		spans = append(spans, s)
	}
	return spans, nil
}

func parametersLoad(c *Call, args, results []vm.Value) error {
	spans, err := c.spans(args[4], args)
	if err != nil {
		return err
	}
	list, memoryType, usage := vm.NewList(), args[6].Bits, args[7].Bits
	results[0].Ref = list
	return c.once(args, func(r *device.Recording) error {
		for _, s := range spans {
			target := s.inFile()
			inPlace := s.Splat == nil && !s.writable && usableInPlace(r.Session(), usage, target.Offset)
			if inPlace {
				target.Block.Retain()
			} else if target, err = c.allocate(r.Session(), memoryType, usage, s.length); err != nil {
				return err
			}
			buffer := NewBuffer(target)
			list.Append(vm.Value{Ref: buffer}, 'r')
			if buffer.Release(); !inPlace {
				if err := s.copyTo(r, target); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func parametersGather(c *Call, args, _ []vm.Value) error {
	spans, err := c.spans(args[4], args)
	if err != nil {
		return err
	}
	return c.once(args, func(r *device.Recording) error {
		for _, s := range spans {
			target, err := bufferOf(args[5]).Slice(s.bufferOffset, s.length)
			if err == nil {
				err = s.copyTo(r, target)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (s span) copyTo(r *device.Recording, target device.Range) error {
	if s.Splat == nil {
		return r.Copy(device.Operand{Range: target}, device.Operand{Range: s.inFile()})
	}
	period := int64(len(s.Splat))
	pattern := bytes.Repeat(s.Splat, 8)[s.offset%period:]
	if period <= 4 && 4%period == 0 && target.Offset%period == 0 && target.Length%period == 0 {
		return r.Fill(device.Operand{Range: target}, binary.LittleEndian.Uint32(pattern), period)
	}
	// A longer pattern is written once, and then doubled.
	part := func(offset, length int64) device.Operand {
		return device.Operand{Range: device.Range{Block: target.Block, Offset: target.Offset + offset, Length: min(length, target.Length-offset)}}
	}
	first := part(0, period)
	err := r.Update(first, pattern[:first.Length])
	for done := period; done < target.Length && err == nil; done *= 2 {
		if err = r.Barrier(); err == nil {
			next := part(done, done)
			err = r.Copy(next, part(0, next.Length))
		}
	}
	return err
}

// parametersScatter blocks, and writes from the host, so that a plugin's wild write cannot reach the file.
func parametersScatter(c *Call, args, _ []vm.Value) error {
	spans, err := c.spans(args[5], args)
	if err != nil {
		return err
	}
	sources := make([]device.Range, len(spans))
	for i, s := range spans {
		if !s.writable || s.Splat != nil {
			return status.Errorf(status.PermissionDenied, "the module writes parameter %q, but in %s that is a splat, or the file was opened read-only; "+
				"in Go, use core.WithWritableParameters", s.Key, s.file.Name)
		}
		if sources[i], err = bufferOf(args[4]).Slice(s.bufferOffset, s.length); err != nil {
			return err
		}
	}
	return c.onHost(args, func() error {
		for i, s := range spans {
			data := make([]byte, s.length)
			if err := sources[i].Read(c.Context, data); err != nil {
				return err
			}
			if _, err := s.file.Handle().WriteAt(data, s.inFile().Offset); err != nil {
				return status.Errorf(status.DataLoss, "cannot write parameter %q: %w", s.Key, err)
			}
		}
		return nil
	})
}
