package core

import (
	"context"
	"encoding/binary"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/command"
	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/rawdevice"
)

// This file implements package rawdevice, the conformance suite's way in.

// rawHandle is embedded under this name so that it adds nothing to the public API.
type rawHandle = rawdevice.Handle

type rawOpener struct{ device *Device }

func (o rawOpener) Open(ctx context.Context) (rawdevice.Session, error) {
	session, err := o.device.device.Session(ctx)
	return rawSession{o.device, session}, public(err)
}

type rawSession struct {
	device  *Device
	session *device.Session
}

func (s rawSession) PrivateMemory() bool { return s.session.Info.Private }

func (s rawSession) Streams() int { return s.session.Info.Streams }

func (s rawSession) Allocate(ctx context.Context, size int64) (rawdevice.Buffer, error) {
	r, err := s.session.Memory.Allocate(ctx, size, memory.Ordinary)
	return rawBuffer{r}, public(err)
}

func (s rawSession) Load(ctx context.Context, source hal.Source) (rawdevice.Executable, error) {
	code, err := s.session.LoadExecutable(ctx, source)
	return rawExecutable{code}, public(err)
}

func (s rawSession) Record(commands []rawdevice.Command) (rawdevice.Recording, error) {
	recording := s.session.NewRecording()
	for _, c := range commands {
		if err := recordRaw(recording, c); err != nil {
			recording.Release()
			return nil, public(err)
		}
	}
	recording.Finish()
	return rawRecording{s.device, recording}, nil
}

func recordRaw(recording *command.Recording, c rawdevice.Command) (err error) {
	operands := make([]command.Operand, len(c.Ranges))
	for i, r := range c.Ranges {
		operands[i] = command.Operand{Range: memory.Range{Offset: r.Offset, Length: r.Length}, Slot: r.Slot}
		if buffer, ok := r.Buffer.(rawBuffer); ok {
			operands[i].Range, err = buffer.memory.Slice(r.Offset, r.Length)
			if err != nil {
				return err
			}
		}
	}
	switch c.Op {
	case rawdevice.Barrier:
		return recording.Barrier()
	case rawdevice.Fill:
		var pattern [4]byte
		copy(pattern[:], c.Data)
		return recording.Fill(operands[0], binary.LittleEndian.Uint32(pattern[:]), int64(len(c.Data)))
	case rawdevice.Update:
		return recording.Update(operands[0], c.Data)
	case rawdevice.Copy:
		return recording.Copy(operands[1], operands[0])
	}
	code := c.Executable.(rawExecutable).code
	export, err := code.Lookup(c.Export)
	if err != nil {
		return err
	}
	dispatch := command.Dispatch{Executable: code, Export: int64(export), Grid: c.Grid, Constants: c.Constants, Bindings: operands}
	if last := len(operands) - 1; c.Op == rawdevice.DispatchIndirect {
		dispatch.Bindings = operands[:last]
		dispatch.Indirect = &operands[last]
	}
	return recording.Dispatch(dispatch)
}

type rawBuffer struct{ memory memory.Range }

func (b rawBuffer) Read(ctx context.Context, data []byte) error {
	return public(b.memory.Read(ctx, data))
}

func (b rawBuffer) Write(ctx context.Context, data []byte) error {
	return public(b.memory.Write(ctx, data))
}

func (b rawBuffer) Close() { b.memory.Block.Release() }

type rawExecutable struct{ code *command.Executable }

func (e rawExecutable) Info() hal.ExecutableInfo { return e.code.Info }
func (e rawExecutable) Close()                   { e.code.Release() }

type rawRecording struct {
	device    *Device
	recording *command.Recording
}

func (r rawRecording) Submit(ctx context.Context, after rawdevice.Work, table []rawdevice.Buffer) (rawdevice.Work, error) {
	ranges := make([]memory.Range, len(table))
	for i, buffer := range table {
		ranges[i] = buffer.(rawBuffer).memory
	}
	before, _ := after.(rawWork)
	done, err := r.device.enqueue(ctx, "a submission", nil, nil, func(step sched.Step) error {
		step.Wait = before.done
		return r.recording.Submit(step, ranges)
	})
	return rawWork{r.device.runtime, done}, err
}

func (r rawRecording) Close() { r.recording.Release() }

type rawWork struct {
	runtime *Runtime
	done    sched.Points
}

func (w rawWork) Wait(ctx context.Context) error {
	return public(w.runtime.set.Scheduler.Wait(ctx, w.done))
}
