package link

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/supervisor"
)

// stackReach is how far below its stack a thread may be and still be taken for that stack's.
const stackReach = 256 << 20

// run is a submission that the plugin says it is executing.
type run struct {
	flight
	slot     uint32
	base     uint32
	panicked bool
}

// CrashReport joins how the process ended with the breadcrumbs that it left, and finds the call to blame, if any.
// Call it before Disconnect.
func (l *Link) CrashReport() *fault.Crash {
	l.mu.Lock()
	defer l.mu.Unlock()
	exit := l.Process.Exit()
	crash := &fault.Crash{Device: l.Device(), Address: exit.Address, Stderr: exit.Stderr}
	if l.fatal != nil && l.segments != nil {
		crash.Cause = fmt.Sprintf("%v reported a fault that only a new process clears: %v", l.Process.Key, l.fatal.Err)
		crash.Place = l.fatal.Place
		crash.Culprit = l.flights.find(l.culprit).call
		return crash
	}
	crash.Cause = fmt.Sprintf("%v %v", l.Process.Key, exit)
	crash.Signal = exit.Signal

	running := l.runningLocked()
	lane := l.faultedLane(exit.StackPointer)
	suspect := l.findSuspectLocked(running, lane)
	if suspect == nil && len(running) > 0 && !exit.Fault {
		suspect = &running[0] // No submission is to blame, but the report still says what was running.
	}
	if suspect != nil {
		if lane.Command == 0 || lane.Slot != suspect.slot {
			lane = l.busyLane(suspect.slot)
		}
		crash.Place = suspect.place(lane)
		if exit.Fault || suspect.id == l.culprit {
			crash.Culprit = suspect.call
		}
	}
	crash.Hint = hint(exit, lane, crash.Dispatch != "" && !l.Info.Private)
	return crash
}

// runningLocked returns the submissions that are being executed, oldest first.
func (l *Link) runningLocked() []run {
	var running []run
	for i := range l.slots {
		slot := &l.slots[i]
		if entry := l.flights.find(slot.Running.Load()); entry != nil {
			running = append(running, run{*entry, uint32(i), slot.Base.Load(), slot.Panicked.Load() != 0})
		}
	}
	slices.SortFunc(running, func(a, b run) int { return cmp.Compare(a.id, b.id) })
	return running
}

func findRun(running []run, id uint64) *run {
	return onlyRun(running, func(r *run) bool { return r.id == id })
}

// onlyRun returns the one run that matches, or nil if none or several do.
func onlyRun(running []run, matches func(*run) bool) *run {
	var found *run
	for i := range running {
		if !matches(&running[i]) {
			continue
		}
		if found != nil {
			return nil
		}
		found = &running[i]
	}
	return found
}

// findSuspectLocked returns the submission that the process ended for, or nil if the evidence points to no single one.
func (l *Link) findSuspectLocked(running []run, faulted hal.Lane) *run {
	// The strongest evidence comes first.
	return cmp.Or(
		findRun(running, l.culprit),
		onlyRun(running, func(r *run) bool { return faulted.Command != 0 && r.slot == faulted.Slot }),
		onlyRun(running, func(r *run) bool { return r.panicked }),
		onlyRun(running, func(*run) bool { return true }),
		// The fault was on no kernel's stack, so it was in a submission that was not in a kernel.
		onlyRun(running, func(r *run) bool { return faulted.Command == 0 && l.busyLane(r.slot).HasWorkgroup == 0 }),
	)
}

// faultedLane returns a copy of the busy lane whose stack holds stackPointer, or an idle lane.
func (l *Link) faultedLane(stackPointer uint64) hal.Lane {
	var found hal.Lane
	for _, lane := range &l.page.Lanes {
		if lane.Command == 0 || !onStack(lane, stackPointer) {
			continue
		}
		if found.Command == 0 || lane.StackHigh < found.StackHigh {
			found = lane
		}
	}
	return found
}

// busyLane returns a copy of a lane that is working for a slot, or an idle lane.
func (l *Link) busyLane(slot uint32) hal.Lane {
	for _, lane := range &l.page.Lanes {
		if lane.Command != 0 && lane.Slot == slot {
			return lane
		}
	}
	return hal.Lane{}
}

func onStack(lane hal.Lane, address uint64) bool {
	return address != 0 && address <= lane.StackHigh && address+stackReach >= lane.StackLow
}

// place says where in the submission a lane was.
func (r *run) place(lane hal.Lane) fault.Place {
	if lane.Command == 0 {
		return fault.Place{}
	}
	place := r.work.Place(r.base + lane.Command)
	if lane.HasWorkgroup != 0 {
		place.Workgroup = &lane.Workgroup
	}
	return place
}

// hint guesses at the cause. A signal tells of a kernel only if kernels run in the plugin itself.
func hint(exit supervisor.Exit, lane hal.Lane, inKernel bool) string {
	const redZone = 4096
	badAccess := exit.Signal == "SIGSEGV" || exit.Signal == "SIGBUS"
	switch {
	case exit.KilledBecause != "":
		return ""
	case exit.Signal == "SIGKILL":
		return "ireerun did not kill it; look in the kernel's log for the out-of-memory killer, and lower the device's memory_limit"
	case !inKernel:
		return ""
	case badAccess && onStack(lane, exit.StackPointer) && exit.StackPointer < lane.StackLow+redZone:
		return fmt.Sprintf("this looks like a stack overflow: kernels have %s; raise the device's stack_size option",
			humanize.IBytes(lane.StackHigh-lane.StackLow))
	case exit.Signal == "SIGILL":
		return "the module was probably built for another CPU; recompile it with --iree-llvmcpu-target-cpu=host on this machine, or =generic"
	case exit.Signal == "SIGBUS":
		return "a mapped file of weights may have been cut short, or the machine is out of shared memory"
	case badAccess:
		return "the kernel used memory outside its buffers, or wrote to a constant; an index in an input may be out of range"
	}
	return ""
}
