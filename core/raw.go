package core

import (
	"context"
	"encoding/binary"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/rawdevice"
)

// This file implements package rawdevice, the conformance suite's way in.

func init() {
	rawdevice.Open = func(ctx context.Context, d any) (rawdevice.Session, error) { return d.(*Device).raw(ctx) }
}

func (d *Device) raw(ctx context.Context) (rawdevice.Session, error) {
	session, err := d.device.Session(ctx)
	return rawSession{d.runtime, session}, public(err)
}

type rawSession struct {
	runtime *Runtime
	session *device.Session
}

func (s rawSession) PrivateMemory() bool { return s.session.Info.Private }

func (s rawSession) Allocate(ctx context.Context, size int64) (rawdevice.Buffer, error) {
	memory, err := s.session.Allocate(ctx, size, device.Ordinary)
	return rawBuffer{memory}, public(err)
}

func (s rawSession) Load(ctx context.Context, source hal.Source) (rawdevice.Executable, error) {
	code, err := s.session.LoadExecutable(ctx, source)
	return rawExecutable{code}, public(err)
}

func (s rawSession) Record(commands []rawdevice.Command) (rawdevice.Recording, error) {
	recording := s.session.NewRecording()
	for _, command := range commands {
		if err := recordRaw(recording, command); err != nil {
			recording.Release()
			return nil, public(err)
		}
	}
	recording.Finish()
	return rawRecording{s.runtime, recording}, nil
}

func recordRaw(recording *device.Recording, c rawdevice.Command) (err error) {
	operands := make([]device.Operand, len(c.Ranges))
	for i, r := range c.Ranges {
		operands[i] = device.Operand{Range: device.Range{Offset: r.Offset, Length: r.Length}, Slot: r.Slot}
		if buffer, ok := r.Buffer.(rawBuffer); ok {
			if operands[i].Range, err = buffer.memory.Slice(r.Offset, r.Length); err != nil {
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
	dispatch := device.Dispatch{Executable: code, Export: int64(export), Grid: c.Grid, Constants: c.Constants, Bindings: operands}
	if last := len(operands) - 1; c.Op == rawdevice.DispatchIndirect {
		dispatch.Bindings, dispatch.Indirect = operands[:last], &operands[last]
	}
	return recording.Dispatch(dispatch)
}

type rawBuffer struct{ memory device.Range }

func (b rawBuffer) Read(ctx context.Context, data []byte) error {
	return public(b.memory.Read(ctx, data))
}

func (b rawBuffer) Write(ctx context.Context, data []byte) error {
	return public(b.memory.Write(ctx, data))
}

func (b rawBuffer) Close() { b.memory.Block.Release() }

type rawExecutable struct{ code *device.Executable }

func (e rawExecutable) Info() hal.ExecutableInfo { return e.code.Info }
func (e rawExecutable) Close()                   { e.code.Release() }

type rawRecording struct {
	runtime   *Runtime
	recording *device.Recording
}

func (r rawRecording) Submit(ctx context.Context, after rawdevice.Work, table []rawdevice.Buffer) (rawdevice.Work, error) {
	ranges := make([]device.Range, len(table))
	for i, buffer := range table {
		ranges[i] = buffer.(rawBuffer).memory
	}
	before, _ := after.(rawWork)
	done, err := r.runtime.enqueue(ctx, "a submission", nil, nil, func(call *sched.Call, _, signal sched.Points) error {
		return r.recording.Submit(call, before.done, signal, ranges, sched.Origin{})
	})
	return rawWork{r.runtime, done}, err
}

func (r rawRecording) Close() { r.recording.Release() }

type rawWork struct {
	runtime *Runtime
	done    sched.Points
}

func (w rawWork) Wait(ctx context.Context) error {
	return public(w.runtime.set.Scheduler.Wait(ctx, w.done))
}
