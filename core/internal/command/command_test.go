package command_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/command"
	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/internal/supervisor"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
	"github.com/ireerun/ireerun/internal/status"
)

const blockSize = 256

// rig is an engine, and a call that submits to it.
type rig struct {
	*device.Session
	t    *testing.T
	call sched.Call
}

func newRig(t *testing.T, driver plugintest.Driver) *rig {
	t.Helper()
	discovery.Embed(driver)
	set, err := device.NewSet([]device.Config{{Driver: plugintest.Name, InProcess: true}}, discovery.Search{}, supervisor.Output{Logger: hclog.NewNullLogger()})
	plugintest.Check(t, err)
	t.Cleanup(set.Close)
	session, err := set.Devices[0].Session(t.Context())
	plugintest.Check(t, err)
	r := &rig{Session: session, t: t}
	plugintest.Check(t, session.Device.Domain.Begin(&r.call, sched.Request{Context: t.Context(), Name: t.Name()}))
	t.Cleanup(func() { plugintest.Check(t, r.call.End(nil)) })
	return r
}

func (r *rig) allocate(heap *memory.Heap, after *sched.Clock) memory.Range {
	r.t.Helper()
	block, err := heap.Allocate(r.t.Context(), blockSize, after)
	plugintest.Check(r.t, err)
	return block
}

func (r *rig) variable() memory.Range { return r.allocate(r.Memory.Heap(memory.Ordinary), nil) }

func (r *rig) constant() memory.Range {
	heap := r.Memory.NewConstantHeap()
	defer heap.Close(true)
	return r.allocate(heap, nil)
}

func (r *rig) recording() *command.Recording {
	recording := r.NewRecording()
	r.t.Cleanup(recording.Release)
	return recording
}

func (r *rig) step() sched.Step {
	return sched.Step{Call: &r.call, Signal: r.call.MakeFence(new(sched.Timeline), nil)}
}

func (r *rig) run(recording *command.Recording, table ...memory.Range) error {
	step := r.step()
	if err := recording.Submit(step, table); err != nil {
		return err
	}
	return r.call.Wait(step.Signal, sched.Forever, nil)
}

func part(of memory.Range, offset, length int64) memory.Range {
	return memory.Range{Block: of.Block, Offset: of.Offset + offset, Length: length}
}

func inBlock(of memory.Range, offset, length int64) command.Operand {
	return command.Operand{Range: part(of, offset, length)}
}

func inSlot(slot int, offset, length int64) command.Operand {
	return command.Operand{Slot: slot, Range: memory.Range{Offset: offset, Length: length}}
}

// verdict is what a check gave, and what it should have: a code, and words of the error.
type verdict struct {
	err   error
	code  status.Code
	words string
}

func expect(t *testing.T, verdicts map[string]verdict) {
	t.Helper()
	for name, v := range verdicts {
		if status.Of(v.err) != v.code || v.err != nil && !strings.Contains(v.err.Error(), v.words) {
			t.Errorf("%s: got %v (%v), want %v with %q", name, status.Of(v.err), v.err, v.code, v.words)
		}
	}
}

func TestOperandsOfTransfersAreChecked(t *testing.T) {
	r := newRig(t, plugintest.Driver{})
	block := r.variable()
	constant := r.constant()
	c := r.recording()
	expect(t, map[string]verdict{
		"a copy between neighbours": {c.Copy(inBlock(block, 0, 8), inBlock(block, 8, 8)), status.OK, ""},
		"a copy from a constant":    {c.Copy(inBlock(block, 0, 8), inBlock(constant, 0, 8)), status.OK, ""},
		"a copy to a constant":      {c.Copy(inBlock(constant, 0, 8), inBlock(block, 0, 8)), status.PermissionDenied, "constant"},
		"a copy that overlaps":      {c.Copy(inBlock(block, 0, 8), inBlock(block, 7, 8)), status.InvalidArgument, "overlap"},
		"a copy of two lengths":     {c.Copy(inBlock(block, 0, 8), inBlock(block, 8, 4)), status.OutOfRange, "4 bytes to read"},
		"a pattern of 3 bytes":      {c.Fill(inBlock(block, 0, 6), 0, 3), status.InvalidArgument, "not 1, 2 or 4"},
		"a fill at an odd offset":   {c.Fill(inBlock(block, 1, 4), 0, 2), status.InvalidArgument, "not aligned"},
		"a fill of an odd length":   {c.Fill(inBlock(block, 0, 3), 0, 2), status.InvalidArgument, "not aligned"},
		"the rest of a slot":        {c.Fill(inSlot(0, 0, -1), 0, 1), status.InvalidArgument, "state its length"},
		"a negative slot":           {c.Fill(inSlot(-1, 0, 4), 0, 1), status.OutOfRange, "no binding table"},
		"a slot past any table":     {c.Fill(inSlot(1<<16, 0, 4), 0, 1), status.OutOfRange, "no binding table"},
		"a negative offset":         {c.Fill(inSlot(0, -4, 4), 0, 1), status.OutOfRange, "no binding table"},
		"an end that overflows":     {c.Fill(inSlot(0, math.MaxInt64, 1), 0, 1), status.OutOfRange, "no binding table"},
	})
}

func TestDispatchesAreChecked(t *testing.T) {
	driver := plugintest.Driver{Limits: hal.Limits{Grid: [3]uint32{4, 4, 4}}, Exports: []hal.Export{{Name: "main", Bindings: 1}}}
	r := newRig(t, driver)
	other := newRig(t, driver)
	code, err := r.LoadExecutable(t.Context(), hal.Source{Format: plugintest.Name, Data: []byte("code")})
	plugintest.Check(t, err)
	defer code.Release()
	dispatch := func(on *rig, change func(*command.Dispatch)) error {
		d := command.Dispatch{Executable: code, Grid: [3]uint32{4, 4, 4}, Bindings: []command.Operand{inSlot(0, 0, -1)}}
		change(&d)
		return on.recording().Dispatch(d)
	}
	unchanged := func(*command.Dispatch) {}
	expect(t, map[string]verdict{
		"at the limit":      {dispatch(r, unchanged), status.OK, ""},
		"on another device": {dispatch(other, unchanged), status.InvalidArgument, "not loaded on"},
		"past the limit":    {dispatch(r, func(d *command.Dispatch) { d.Grid[1]++ }), status.OutOfRange, "dispatch main"},
		"no such export":    {dispatch(r, func(d *command.Dispatch) { d.Export = 1 }), status.OutOfRange, "no number 1"},
		"too few bindings":  {dispatch(r, func(d *command.Dispatch) { d.Bindings = nil }), status.InvalidArgument, "given 0 bindings"},
		"a short indirect grid": {
			dispatch(r, func(d *command.Dispatch) { d.Indirect = new(inSlot(1, 0, 8)) }), status.OutOfRange, "from 8 bytes",
		},
	})
}

func TestTablesAreChecked(t *testing.T) {
	r := newRig(t, plugintest.Driver{})
	block := r.variable()
	source := r.variable()
	constant := r.constant()
	var unused memory.Range
	c := r.recording()
	plugintest.Check(t, c.Fill(inSlot(0, 8, 8), 0, 4))
	plugintest.Check(t, c.Copy(inSlot(0, 0, 8), inSlot(2, 0, 8)))
	c.Finish()
	expect(t, map[string]verdict{
		"just enough":        {r.run(c, part(block, 0, 16), unused, part(block, 8, 8)), status.OK, ""},
		"a constant to read": {r.run(c, block, unused, constant), status.OK, ""},
		"too few entries":    {r.run(c, block, source), status.InvalidArgument, "slot 2"},
		"an empty entry":     {r.run(c, unused, block, source), status.InvalidArgument, "slot 0"},
		"a short entry":      {r.run(c, part(block, 0, 15), unused, source), status.OutOfRange, "uses 16 bytes"},
		"a misaligned entry": {r.run(c, part(block, 2, 16), unused, source), status.InvalidArgument, "not aligned"},
		"a constant to fill": {r.run(c, constant, unused, source), status.PermissionDenied, "constant"},
		"entries overlap":    {r.run(c, block, unused, part(block, 7, 8)), status.InvalidArgument, "overlap"},
	})
}

func TestRecordingIsEitherChangedOrSubmitted(t *testing.T) {
	r := newRig(t, plugintest.Driver{})
	c := r.recording()
	early := r.run(c)
	c.Finish()
	expect(t, map[string]verdict{
		"submitted early": {early, status.FailedPrecondition, "has not been finalized"},
		"submitted":       {r.run(c), status.OK, ""},
		"changed late":    {c.Fill(inSlot(0, 0, 4), 0, 1), status.FailedPrecondition, "has been finalized"},
	})
}

func TestDeviceIsNotGivenCommandsThatDoNothing(t *testing.T) {
	gate := plugintest.NewGate(t)
	r := newRig(t, plugintest.Driver{OnExecute: gate.Execute})
	block := r.variable()
	c := r.recording()
	plugintest.Check(t, c.Barrier())
	plugintest.Check(t, c.Fill(inBlock(block, 0, 0), 0, 1))
	plugintest.Check(t, c.Fill(inBlock(block, 0, 4), 0x12345678, 2))
	plugintest.Check(t, c.Barrier())
	plugintest.Check(t, c.Barrier())
	c.Finish()
	step := r.step()
	plugintest.Check(t, c.Submit(step, nil))
	held := gate.Next()
	commands := slices.Clone(held.Commands)
	held.Finish(nil)
	plugintest.Check(t, r.call.Wait(step.Signal, sched.Forever, nil))
	if len(commands) != 2 {
		t.Fatalf("the device got %d commands, want a fill and a barrier", len(commands))
	}
	if fill, ok := commands[0].(*hal.Fill); !ok || fill.Pattern != 0x5678 {
		t.Errorf("the first is %+v, want a fill with the pattern's low two bytes", commands[0])
	}
}

func TestRecordingGivesUpVariablesWithItsLastOwner(t *testing.T) {
	gate := plugintest.NewGate(t)
	r := newRig(t, plugintest.Driver{OnExecute: gate.Execute})
	block := r.variable()
	c := r.NewRecording()
	plugintest.Check(t, c.Fill(inBlock(block, 0, blockSize), 0, 1))
	c.Finish()
	block.Block.Release()
	step := r.step()
	plugintest.Check(t, c.Submit(step, nil))
	held := gate.Next()

	var taken []memory.Range
	reusable := func(after *sched.Clock) bool {
		next := r.allocate(r.Memory.Heap(memory.Ordinary), after)
		taken = append(taken, next)
		return next.Block.Segment() == block.Block.Segment() && next.Offset == block.Offset
	}
	afterSubmission := r.call.ClockAt(step.Signal)
	c.Retain()
	c.Release()
	if reusable(&afterSubmission) {
		t.Fatal("the block was reused while the recording could be submitted again")
	}
	c.Release()
	if reusable(nil) {
		t.Fatal("the block was freed under a queued submission")
	}
	if !reusable(&afterSubmission) {
		t.Error("the block is not offered to work that comes after its last use")
	}

	held.Finish(nil)
	plugintest.Check(t, r.call.Wait(step.Signal, sched.Forever, nil))
	for _, next := range taken {
		next.Block.Release()
	}
	if inUse := r.Device.Status().Memory.InUse; inUse != 0 {
		t.Errorf("%d bytes are still in use", inUse)
	}
}
