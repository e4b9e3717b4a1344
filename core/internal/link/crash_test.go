package link

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/plugin/executor"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
)

// A stack for each of two lanes, too far apart to be taken for each other.
const (
	stackSize = 1 << 20
	lowStack  = 1 << 32
	highStack = 2 << 32
)

// actor does what the data of an update says. It needs a process of its own.
var actor = plugintest.Driver{Slots: 4, Capacity: 1 << 20, OnExecute: act, OnFree: func() { panic("in a release") }}

func act(work *hal.Submission) error {
	switch string(work.Commands[0].(*hal.Copy).Source.Host) {
	case "panic":
		panic("as asked")
	case "stray":
		go panic("on a goroutine of the driver's own")
	case "fault":
		// This is how Go's runtime reports a bad access in native code, here on the high stack.
		fmt.Fprintf(os.Stderr, "SIGSEGV: segmentation violation\nPC=0x1\nrsp %#x\n", uint64(highStack+stackSize/2))
		os.Exit(2)
	}
	time.Sleep(time.Hour)
	return nil
}

func TestMain(m *testing.M) {
	if os.Getenv(discovery.ServeVariable) != "" {
		executor.Main(actor, nil)
	}
	m.Run()
}

// inKernel is the breadcrumb of a thread that runs a workgroup for a slot.
func inKernel(slot uint32, stack uint64) hal.Lane {
	return hal.Lane{Command: 1, HasWorkgroup: 1, Slot: slot, StackLow: stack, StackHigh: stack + stackSize}
}

func guarded(lane hal.Lane, size uint32) hal.Lane {
	lane.StackGuard = size
	return lane
}

func TestWhomACrashReportBlames(t *testing.T) {
	const nobody = -1
	for name, test := range map[string]struct {
		// The submissions take the slots in order, and have ids from 1.
		submissions []string
		lanes       []hal.Lane
		// kill is nil if the last submission ends the process.
		kill     func(*Link)
		culprit  int
		dispatch string
	}{
		"the slot of the lane that faulted": {
			submissions: []string{"a", "b", "fault"},
			lanes:       []hal.Lane{inKernel(0, lowStack), {}, inKernel(1, highStack)},
			culprit:     1,
			dispatch:    "b",
		},
		"the slot that panicked": {
			submissions: []string{"a", "b", "panic"},
			lanes:       []hal.Lane{inKernel(0, lowStack)},
			culprit:     2,
		},
		"the only one running": {
			submissions: []string{"fault"},
			culprit:     0,
		},
		"the only one outside a kernel, if no lane faulted": {
			submissions: []string{"a", "fault"},
			lanes:       []hal.Lane{inKernel(0, lowStack)},
			culprit:     1,
		},
		"not a lane whose guard ends above the fault": {
			submissions: []string{"a", "fault"},
			lanes:       []hal.Lane{guarded(inKernel(0, highStack+32<<20), 16<<20)},
			culprit:     1,
		},
		"the lane in whose guard the fault is": {
			submissions: []string{"a", "fault"},
			lanes:       []hal.Lane{guarded(inKernel(0, highStack+32<<20), 64<<20)},
			culprit:     0,
			dispatch:    "a",
		},
		"nobody, if Go panics while all are in native kernels": {
			submissions: []string{"stray"},
			lanes:       []hal.Lane{inKernel(0, lowStack)},
			culprit:     nobody,
		},
		"the one whose kernel is Go, if Go panics": {
			submissions: []string{"go", "stray"},
			lanes:       []hal.Lane{inKernel(0, lowStack), inKernel(1, highStack)},
			culprit:     0,
			dispatch:    "go",
		},
		"the one that the watchdog names": {
			submissions: []string{"a", "b", "c"},
			lanes:       []hal.Lane{inKernel(0, lowStack), inKernel(1, highStack)},
			kill:        func(l *Link) { transport{l}.Kill(2) },
			culprit:     1,
			dispatch:    "b",
		},
		"nobody, if several could have faulted": {
			submissions: []string{"a", "b", "fault"},
			lanes:       []hal.Lane{inKernel(0, lowStack)},
			culprit:     nobody,
		},
		"nobody, if it was killed for another reason": {
			submissions: []string{"a", "b"},
			lanes:       []hal.Lane{inKernel(1, highStack), inKernel(0, lowStack)},
			kill:        func(l *Link) { l.KillOnPurpose("of a reset") },
			culprit:     nobody,
			dispatch:    "a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := open(t, actor, false)
			copy(l.page.Lanes[:], test.lanes)
			var calls []*sched.Call
			for slot, data := range test.submissions {
				calls = append(calls, send(t, l, uint64(slot+1), newUpdate(t, data)))
				plugintest.Await(t, data+" to start", func() bool { return l.slots[slot].Running.Load() != 0 })
			}
			if test.kill != nil {
				test.kill(l)
			}
			<-l.Process.Done()
			crash := l.CrashReport()
			culprit := slices.IndexFunc(calls, func(call *sched.Call) bool { return crash.Culprit == any(call) })
			if culprit != test.culprit || culprit == nobody && crash.Culprit != nil {
				t.Errorf("%q is blamed on slot %d, want %d", crash.Cause, culprit, test.culprit)
			}
			if crash.Dispatch != test.dispatch {
				t.Errorf("it was running %q, want %q", crash.Dispatch, test.dispatch)
			}
		})
	}
}

func TestPanicInAReleaseIsBlamedOnNoCall(t *testing.T) {
	l := open(t, actor, false)
	segment, err := l.Allocate(t.Context(), 1)
	plugintest.Check(t, err)
	send(t, l, 1, newUpdate(t, "innocent"))
	plugintest.Await(t, "it to start", func() bool { return l.slots[0].Running.Load() != 0 })
	segment.Close()
	<-l.Process.Done()
	if crash := l.CrashReport(); crash.Culprit != nil || crash.Request != upkeepMethod {
		t.Errorf("the report is %+v", crash)
	}
}

func TestLostDeviceIsBlamedOnTheSubmissionThatReportsIt(t *testing.T) {
	gate := plugintest.NewGate(t)
	l := openInProcess(t, plugintest.Driver{Slots: 2, OnExecute: gate.Execute})
	send(t, l, 1, newUpdate(t, "a"))
	gate.Next()
	culprit := send(t, l, 2, newUpdate(t, "b"))
	gate.Next().Finish(hal.DeviceLost)
	if got := receive(t, l); len(got) != 0 {
		t.Fatalf("the link went on to complete %v", got)
	}
	<-l.Process.Done()
	if crash := l.CrashReport(); crash.Culprit != any(culprit) || crash.Dispatch != "b" {
		t.Errorf("the report is %+v", crash)
	}
}

func TestLostDeviceIsBlamedOnNobodyIfItsStreamsHadSeveralCallers(t *testing.T) {
	gate := plugintest.NewGate(t)
	starts := func(*hal.Submission) (bool, error) { return true, nil }
	l := openInProcess(t, plugintest.Driver{Slots: 2, OnStart: starts, OnExecute: gate.Execute})
	send(t, l, 1, newUpdate(t, "a"))
	gate.Next()
	send(t, l, 2, newUpdate(t, "b"))
	gate.Next().Finish(hal.DeviceLost)
	receive(t, l)
	<-l.Process.Done()
	if crash := l.CrashReport(); crash.Culprit != nil || crash.Hint == "" {
		t.Errorf("the report is %+v", crash)
	}
}

func TestARequestThatMeetsALossIsNotBlamedForTheWorkOfAnother(t *testing.T) {
	gate := plugintest.NewGate(t)
	starts := func(*hal.Submission) (bool, error) { return true, nil }
	l := openInProcess(t, plugintest.Driver{OnStart: starts, OnExecute: gate.Execute})
	send(t, l, 1, newUpdate(t, "a"))
	gate.Next()
	l.mu.Lock()
	l.fatal = &fatalReport{err: hal.DeviceLost, request: "Allocate", caller: new(sched.Call)}
	l.mu.Unlock()
	if crash := l.CrashReport(); crash.Culprit != nil || crash.Hint != sharedHint {
		t.Errorf("the report is %+v", crash)
	}
}

func TestWorkThatIsQueuedOnAStreamIsASuspect(t *testing.T) {
	for _, queuedBehind := range []bool{false, true} {
		l := open(t, actor, false)
		behind := new(sched.Call)
		plugintest.Check(t, l.settings.Domain.Begin(behind, sched.Request{Context: t.Context()}))
		l.mu.Lock()
		l.flights.window[9] = flight{id: 9, call: behind, work: newUpdate(t, "behind")}
		l.mu.Unlock()
		l.page.OnDevice.Set(9, queuedBehind)
		l.page.OnDevice.Set(1, true)
		first := send(t, l, 1, newUpdate(t, "fault"))
		<-l.Process.Done()
		crash := l.CrashReport()
		if blamed := crash.Culprit == any(first); blamed == queuedBehind || (crash.Hint == sharedHint) != queuedBehind {
			t.Errorf("with other work queued: %t, the report is %+v", queuedBehind, crash)
		}
	}
}
