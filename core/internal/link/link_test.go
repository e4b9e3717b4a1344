package link

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/internal/supervisor"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

func open(t *testing.T, driver hal.Driver, inProcess bool) *Link {
	t.Helper()
	entry := discovery.Entry{Key: discovery.KeyOf(driver), Embedded: driver}
	process, err := supervisor.Start(t.Context(), supervisor.Spec{Entry: entry, InProcess: inProcess, Output: supervisor.Output{Logger: hclog.NewNullLogger()}})
	plugintest.Check(t, err)
	t.Cleanup(process.Stop)
	scheduler := sched.New()
	t.Cleanup(scheduler.Close)
	settings := Settings{Device: "test", Domain: scheduler.NewDomain(), RequestTimeout: time.Minute, KillTimeout: time.Minute}
	l, err := Open(t.Context(), process, wire.OpenRequest{}, settings)
	plugintest.Check(t, err)
	return l
}

func openInProcess(t *testing.T, driver hal.Driver) *Link {
	t.Helper()
	return open(t, driver, true)
}

func newSharedSegment(t *testing.T, size int64) *Segment {
	t.Helper()
	file, err := platform.Create(size)
	plugintest.Check(t, err)
	s := NewSegment(file, size)
	t.Cleanup(s.Close)
	return s
}

// update is work that writes data to a segment. It defines its recording each time that it is sent.
type update struct {
	recording uint64
	target    *Segment
	data      []byte
}

func newUpdate(t *testing.T, data string) *update {
	t.Helper()
	return &update{NewID(), newSharedSegment(t, int64(len(data))), []byte(data)}
}

func (*update) Acquire(sched.Position) {}

func (*update) Release() {}

func (u *update) Prepare(out Outbox, record *wire.Submit) error {
	if err := out.Share(u.target); err != nil {
		return err
	}
	target := wire.Range{Segment: u.target.ID, Length: u.target.Size}
	out.Define(&wire.Define{ID: u.recording, Commands: []wire.Command{{Op: wire.OpUpdate, Ranges: []wire.Range{target}, Data: u.data}}})
	record.Recording = u.recording
	return nil
}

func (u *update) Place(uint32) fault.Place { return fault.Place{Dispatch: string(u.data)} }

func (u *update) IsNative(uint32) bool { return string(u.data) != "go" }

func (*update) Bindings(uint32) []Binding { return nil }

func (*update) CheckFiles() error { return nil }

func (*update) Result(_ *sched.Call, _ *wire.Completion, failure error) error { return failure }

// send does what the link's queue would, for a call of its own.
func send(t *testing.T, l *Link, id uint64, work Work) *sched.Call {
	t.Helper()
	call := new(sched.Call)
	plugintest.Check(t, l.settings.Domain.Begin(call, sched.Request{Context: t.Context()}))
	plugintest.Check(t, transport{l}.Send(&sched.Submission{ID: id, Call: call, Work: work}))
	return call
}

// receive waits for completions, or for the link to break.
func receive(t *testing.T, l *Link) []sched.Completion {
	t.Helper()
	var completions []sched.Completion
	plugintest.Await(t, "a completion", func() bool {
		completions = transport{l}.Receive(completions)
		return len(completions) > 0 || transport{l}.Broken()
	})
	return completions
}

// A record larger than the ring stalls the writer. A Release may end that stall just as the receiver comes to resume it.
func TestLargeRecordingsBesideReleasesNeverKillThePlugin(t *testing.T) {
	const rounds, size = 300, 300 << 10
	l := openInProcess(t, plugintest.Driver{})
	if size <= len(l.page.SubmissionData) {
		t.Fatal("the recording fits in the ring")
	}
	var done atomic.Bool
	var releasers sync.WaitGroup
	defer releasers.Wait()
	defer done.Store(true)
	for range 2 {
		releasers.Go(func() {
			for !done.Load() {
				l.Release(NewID())
				runtime.Gosched()
			}
		})
	}
	work := newUpdate(t, strings.Repeat("x", size))
	end := transport{l}
	for id := uint64(1); id <= rounds; id++ {
		send(t, l, id, work)
		var completions []sched.Completion
		for len(completions) == 0 && !end.Broken() {
			completions = end.Receive(completions)
			runtime.Gosched()
		}
		if len(completions) != 1 || completions[0] != (sched.Completion{ID: id}) {
			t.Fatalf("submission %d gave %v, and the plugin %v", id, completions, l.Process.Exit())
		}
	}
}

func TestClosedSegmentIsFreedBeforeLaterAllocate(t *testing.T) {
	const capacity = 1 << 20
	for name, slots := range map[string]int{"one slot": 1, "several slots": 2} {
		t.Run(name, func(t *testing.T) {
			gate := plugintest.NewGate(t)
			l := openInProcess(t, plugintest.Driver{Slots: slots, Capacity: capacity, OnExecute: gate.Execute})
			segment, err := l.Allocate(t.Context(), capacity)
			plugintest.Check(t, err)
			_, err = l.Allocate(t.Context(), 1)
			if status.Of(err) != status.ResourceExhausted {
				t.Fatalf("a full device answered %v", err)
			}
			send(t, l, 1, newUpdate(t, "blocked"))
			gate.Next()
			for round := range 20 {
				segment.Close()
				segment, err = l.Allocate(t.Context(), capacity)
				if err != nil {
					t.Fatalf("round %d: %v", round, err)
				}
			}
			if len(l.released) != 0 {
				t.Errorf("the link still lists the freed segments %v", l.released)
			}
		})
	}
}

func TestAbandonedAllocateIsFreedBeforeLaterAllocate(t *testing.T) {
	const capacity = 1 << 20
	gate := plugintest.NewGate(t)
	l := openInProcess(t, plugintest.Driver{Capacity: capacity, OnExecute: gate.Execute})
	send(t, l, 1, newUpdate(t, "blocked"))
	gate.Next()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if segment, err := l.Allocate(ended, capacity); err == nil { // The answer came at once.
		segment.Close()
	}
	plugintest.Await(t, "the abandoned memory to be listed", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.released) > 0
	})
	_, err := l.Allocate(t.Context(), capacity)
	plugintest.Check(t, err)
}

func TestSeveralSlotsMayCompleteOutOfOrder(t *testing.T) {
	gate := plugintest.NewGate(t)
	l := openInProcess(t, plugintest.Driver{Slots: 2, OnExecute: gate.Execute})
	send(t, l, 1, newUpdate(t, "long"))
	long := gate.Next()
	send(t, l, 2, newUpdate(t, "short"))
	gate.Next().Finish(nil)
	if got := receive(t, l); len(got) != 1 || got[0] != (sched.Completion{ID: 2}) {
		t.Fatalf("got %v, want the success of 2", got)
	}
	long.Finish(hal.Internal)
	if got := receive(t, l); len(got) != 1 || got[0].ID != 1 || !errors.Is(got[0].Err, hal.Internal) {
		t.Fatalf("got %v, want the failure of 1", got)
	}
}

func TestCompletionOutOfTurnKillsThePlugin(t *testing.T) {
	for name, test := range map[string]struct {
		slots     int
		completed uint64
	}{
		"the second first, with one slot":    {slots: 1, completed: 2},
		"one never sent, with several slots": {slots: 2, completed: 3},
	} {
		t.Run(name, func(t *testing.T) {
			l := openInProcess(t, plugintest.Driver{Slots: test.slots, OnExecute: plugintest.NewGate(t).Execute})
			send(t, l, 1, newUpdate(t, "first"))
			send(t, l, 2, newUpdate(t, "second"))
			// The real executor would not do this. It is blocked, so its end of the ring is free.
			out, _ := l.page.PluginEnds(0)
			out.Add(&wire.Completion{ID: test.completed})
			plugintest.Check(t, out.Flush())
			if got := receive(t, l); len(got) != 0 {
				t.Fatalf("the link accepted %v", got)
			}
			<-l.Process.Done()
			if reason := l.Process.Exit().KilledBecause; !strings.Contains(reason, "out of turn") {
				t.Errorf("the plugin was killed because %q", reason)
			}
		})
	}
}

func TestDisconnectLosesOnlyWhatThePluginCouldWrite(t *testing.T) {
	l := openInProcess(t, plugintest.Driver{})
	writable := newUpdate(t, "writable")
	sealed := newUpdate(t, "sealed")
	unshared := newSharedSegment(t, 1)
	for i, work := range []Work{writable, sealed} {
		send(t, l, uint64(i+1), work)
		receive(t, l)
	}
	sealed.target.Seal()
	loss := errors.New("gone")
	l.Disconnect(loss)
	if !errors.Is(writable.target.Err(), loss) || sealed.target.Err() != nil || unshared.Err() != nil {
		t.Errorf("writable: %v, sealed: %v, unshared: %v", writable.target.Err(), sealed.target.Err(), unshared.Err())
	}
}

func TestAModuleIsToldOfOneQueueHoweverManyWorkgroupsRun(t *testing.T) {
	info := Info{DeviceInfo: hal.DeviceInfo{Concurrency: 304}}
	queues, _ := info.Query("hal.device", "concurrency")
	workgroups, _ := info.Query("hal.dispatch", "concurrency")
	if queues != 1 || workgroups != 304 {
		t.Errorf("got %d queues and %d workgroups", queues, workgroups)
	}
}
