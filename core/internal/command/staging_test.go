package command_test

import (
	"testing"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/command"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/quota"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
	"github.com/ireerun/ireerun/internal/status"
)

func TestAStagedSubmissionStopsAtTheQuota(t *testing.T) {
	r := newRig(t, plugintest.Driver{Capacity: 64 << 20, Exports: make([]hal.Export, 1)})
	code, err := r.LoadExecutable(t.Context(), hal.Source{Format: plugintest.Name, Data: []byte{0}})
	plugintest.Check(t, err)
	defer code.Release()
	onHost := r.allocate(r.Memory.Heap(memory.Staging), nil)
	recording := r.recording()
	d := command.Dispatch{Executable: code, Grid: [3]uint32{1, 1, 1}}
	for offset := range int64(blockSize) {
		d.Bindings = append(d.Bindings, inBlock(onHost, offset, 1))
	}
	plugintest.Check(t, recording.Dispatch(d))
	recording.Finish()
	plugintest.Check(t, r.run(recording))

	// The copies for each binding wait, and so stay counted.
	r.call.Quota = quota.New(64 << 10)
	step := r.step()
	step.Wait = r.call.MakeFence(new(sched.Timeline), nil)
	expect(t, map[string]verdict{"held back": {recording.Submit(step, nil), status.ResourceExhausted, "in a sandbox"}})
	plugintest.Check(t, r.call.Signal(step.Wait))
}
