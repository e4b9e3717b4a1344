package vmvx

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/bytecode"
	"github.com/ireerun/ireerun/sdk/cpu"
	"github.com/ireerun/ireerun/sdk/vmvx/internal/jit"
)

// An entry point takes local memory, constants and a list of bindings, then the workgroup's id, size and count.
const (
	entrySignature = "0rrriiiiiiiii_v"

	argLocalMemory, argConstants, argBindings = 0, 1, 2
	argID, argSize, argCount                  = 3, 6, 9
)

// executable is a module whose exports are kernels. Each worker has its own globals.
type executable struct {
	info      hal.ExecutableInfo
	module    *vm.Module
	entries   []*vm.Function
	libraries []vm.Library
	constants []byte
	workers   []*worker // By thread, and nil until first used.
	freeCode  func() error
}

type worker struct {
	instance *vm.Instance
	thread   vm.Thread
	cancel   cancelWord
	args     [argCount + 3]vm.Value
}

// cancelWord is a context that ends when a submission is cancelled. Its Done never closes: the VM only calls Err.
type cancelWord struct {
	context.Context
	word *atomic.Uint32
}

func (c *cancelWord) Err() error {
	if c.word.Load() != 0 {
		return context.Canceled
	}
	return nil
}

func (d *device) load(ctx context.Context, source hal.Source) (cpu.Executable, error) {
	module, err := vm.Load(bytes.NewReader(bytes.Clone(source.Data)), int64(len(source.Data)))
	if err != nil {
		return nil, fmt.Errorf("in a VMVX executable: %w", err)
	}
	e := &executable{
		info:      hal.ExecutableInfo{Name: module.Name()},
		module:    module,
		entries:   module.Exports(),
		libraries: d.libraries,
		constants: encode(source.Constants),
		workers:   make([]*worker, hal.MaxLanes),
	}
	for _, entry := range e.entries {
		export, err := describe(entry)
		if err != nil {
			return nil, err
		}
		e.info.Exports = append(e.info.Exports, export)
	}
	e.workers[0], err = e.newWorker(ctx)
	if err != nil {
		return nil, err
	}
	if !d.settings.Options.Bool(interpretOption) {
		e.freeCode, err = jit.Compile(bytecode.Decoded(module))
		if err != nil && d.settings.Logger != nil {
			d.settings.Logger.Warn("VMVX kernels will be interpreted, which is slower", "error", err)
		}
	}
	return e, nil
}

func encode(constants []uint32) []byte {
	data := make([]byte, 0, 4*len(constants))
	for _, constant := range constants {
		data = binary.LittleEndian.AppendUint32(data, constant)
	}
	return data
}

func describe(entry *vm.Function) (hal.Export, error) {
	if !strings.HasPrefix(entry.Name(), "__") {
		if err := checkSignature(entry, entrySignature); err != nil {
			return hal.Export{}, err
		}
	}
	bindings, err := countAttribute(entry, "binding_count")
	if err != nil {
		return hal.Export{}, err
	}
	constants, err := countAttribute(entry, "constant_count")
	if err != nil {
		return hal.Export{}, err
	}
	localMemory, err := countAttribute(entry, "local_memory")
	if err != nil {
		return hal.Export{}, err
	}
	return hal.Export{
		Name:         entry.Name(),
		Block:        [3]uint32{1, 1, 1},
		Bindings:     bindings,
		Constants:    constants,
		SharedMemory: int64(localMemory),
	}, nil
}

// countAttribute returns the number in a reflection attribute, or 0 if there is none.
func countAttribute(entry *vm.Function, key string) (int, error) {
	text := entry.Attribute(key)
	if text == "" {
		return 0, nil
	}
	count, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, hal.Errorf(hal.InvalidArgument, "the VMVX kernel %s has %.40q as its %s", entry.Name(), text, key)
	}
	return int(count), nil
}

func checkSignature(f *vm.Function, want string) error {
	if f.Signature() == want {
		return nil
	}
	return hal.Errorf(hal.Incompatible, "%s in a VMVX executable is %s, but must be %s",
		f.Name(), vm.DescribeSignature(f.Signature()), vm.DescribeSignature(want))
}

func (e *executable) newWorker(ctx context.Context) (*worker, error) {
	instance, err := vm.Link(e.module, e.libraries...)
	if err != nil {
		return nil, err
	}
	w := &worker{
		instance: instance,
		thread:   vm.Thread{Context: ctx, Host: &Call{}},
		cancel:   cancelWord{Context: context.Background()},
	}
	if initialize := e.module.Export("__init"); initialize != nil {
		if err := instance.Call(&w.thread, initialize, nil, nil); err != nil {
			return nil, err
		}
	}
	if set := e.module.Export("__set_constants"); set != nil {
		if err := instance.Call(&w.thread, set, []vm.Value{{Ref: vm.NewBuffer(e.constants, false)}}, nil); err != nil {
			return nil, err
		}
	}
	w.thread.Context = &w.cancel
	return w, nil
}

func (e *executable) Info() hal.ExecutableInfo { return e.info }

func (e *executable) Close() error {
	if e.freeCode == nil {
		return nil
	}
	return e.freeCode()
}

func (e *executable) Run(thread *cpu.Thread, dispatch *hal.Dispatch) error {
	err := e.run(thread, dispatch)
	if errors.Is(err, context.Canceled) && thread.Cancel().Load() != 0 {
		return nil
	}
	return err
}

func (e *executable) run(thread *cpu.Thread, dispatch *hal.Dispatch) (err error) {
	entry := e.entries[dispatch.Export]
	w := e.workers[thread.Index()]
	if w == nil {
		w, err = e.newWorker(&cancelWord{context.Background(), thread.Cancel()})
		if err != nil {
			return err
		}
		e.workers[thread.Index()] = w
	}
	var local []byte
	if size := e.info.Exports[dispatch.Export].SharedMemory; size > 0 {
		local, err = thread.Scratch(int(size))
		if err != nil {
			return err
		}
	}
	w.cancel.word = thread.Cancel()
	w.bind(dispatch, local)
	for err == nil && thread.Next() {
		for axis, id := range thread.Workgroup() {
			w.args[argID+axis].Bits = uint64(id)
		}
		err = w.instance.Call(&w.thread, entry, w.args[:], nil)
	}
	return err
}

// bind sets the arguments that all of a dispatch's workgroups share.
func (w *worker) bind(dispatch *hal.Dispatch, local []byte) {
	bindings := vm.NewList()
	for _, binding := range dispatch.Bindings {
		bindings.Append(vm.Value{Ref: vm.NewBuffer(binding.Host, true)}, 'r')
	}
	w.args[argLocalMemory].Ref = vm.NewBuffer(local, true)
	w.args[argConstants].Ref = vm.NewBuffer(encode(dispatch.Constants), false)
	w.args[argBindings].Ref = bindings
	for axis, count := range dispatch.Grid {
		w.args[argSize+axis].Bits = 1
		w.args[argCount+axis].Bits = uint64(count)
	}
}
