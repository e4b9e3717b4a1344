package link

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/supervisor"
	"github.com/ireerun/ireerun/internal/status"
)

const sharedHint = "several calls had work on the device, and any of them may have caused this; run them one at a time to find out"

// run is a submission that the plugin says it is executing.
type run struct {
	flight
	slot uint32
	base uint32
}

// fatalReport is what the driver itself gave as the end of its device, for a submission or for a request.
type fatalReport struct {
	err     error
	place   fault.Place
	request string
	caller  any
	// badWeights is set if a file that the submission was reading has changed.
	badWeights error
	// overrun is what guarded buffers make of the address of a bad access, or is empty.
	overrun string
}

// CrashReport joins how the process ended with the breadcrumbs that it left, and finds the call to blame, if any.
// Call it before Disconnect.
func (l *Link) CrashReport() *fault.Crash {
	l.mu.Lock()
	defer l.mu.Unlock()
	exit := l.Process.Exit()
	crash := &fault.Crash{Device: l.Device(), Address: exit.Address, Stderr: exit.Stderr}
	if fatal := l.fatal; fatal != nil && exit.Violation == nil {
		crash.Cause = fmt.Sprintf("%v reported a fault that only a new process clears: %v", l.Process.Key, fatal.err)
		crash.Place = fatal.place
		crash.Request = fatal.request
		crash.Culprit = fatal.caller
		crash.BadWeights = fatal.badWeights
		if l.sharedByCallersLocked(fatal.caller) {
			crash.Culprit = nil
			crash.Hint = sharedHint
		}
		noteOverrun(crash, fatal.overrun)
		return crash
	}
	crash.Cause = fmt.Sprintf("%v %v", l.Process.Key, exit)
	crash.Signal = exit.Signal
	if v := exit.Violation; v != nil {
		crash.Code = status.Forbidden
		crash.SystemCall = v.SystemCall
	}

	suspects := l.suspectsLocked()
	lane := l.faultedLane(exit.StackPointer)
	shown := l.findGuiltyLocked(suspects, exit, lane)
	if shown != nil {
		crash.Culprit = shown.caller()
		if shown.run != nil {
			crash.BadWeights = shown.run.work.CheckFiles()
		}
	} else if len(suspects) > 0 && !exit.Fault {
		shown = &suspects[0] // Nothing is to blame, but the report still says what was going on.
	}
	var overrun string
	switch {
	case shown == nil:
	case shown.request != nil:
		crash.Request = shown.request.method
	default:
		if lane.Command == 0 || lane.Slot != shown.run.slot {
			lane = l.busyLane(shown.run.slot)
		}
		crash.Place = shown.run.place(lane)
		if lane.Command != 0 {
			overrun = l.explainAccessLocked(exit.Address, shown.run.work, shown.run.base+lane.Command)
		}
	}
	crash.Hint = hint(exit, lane, crash.Dispatch != "" && !l.Info.Private)
	if crash.Culprit == nil && crash.Hint == "" && exit.Fault && l.sharedByCallersLocked(nil) {
		crash.Hint = sharedHint
	}
	noteOverrun(crash, overrun)
	return crash
}

// explainAccessLocked returns what guarded buffers make of a command's bad access, or "".
func (l *Link) explainAccessLocked(address uint64, work Work, command uint32) string {
	if l.guards == nil {
		return ""
	}
	return l.guards.explain(address, work.Bindings(command))
}

// noteOverrun makes an overrun, if there is one, the cause of a crash.
func noteOverrun(crash *fault.Crash, overrun string) {
	if overrun != "" {
		crash.Code = status.OutOfRange
		crash.Hint = crash.Cause
		crash.Cause = overrun
	}
}

// runningLocked returns the submissions that are being executed, oldest first.
func (l *Link) runningLocked() []run {
	var running []run
	for i := range l.slots {
		slot := &l.slots[i]
		if entry := l.flights.find(slot.Running.Load()); entry != nil {
			running = append(running, run{*entry, uint32(i), slot.Base.Load()})
		}
	}
	slices.SortFunc(running, func(a, b run) int { return cmp.Compare(a.id, b.id) })
	return running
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
	case exit.Violation != nil && exit.Violation.SystemCall == "":
		return "if the module is sound, raise the device's memory_limit, which raises this bound too"
	case exit.Violation != nil:
		return "the call was not made; compiled kernels make none, so do not run this module outside a sandbox unless you know why it does"
	case exit.KilledBecause != "":
		return ""
	case exit.Signal == "SIGKILL":
		return "ireerun did not kill it; look in the kernel's log for the out-of-memory killer, and lower the device's memory_limit"
	case exit.MayHaveBeenEnded():
		return "ireerun did not end it; Task Manager, taskkill and Stop-Process give that status to a process which they end"
	case !inKernel:
		return ""
	case badAccess && onStack(lane, exit.StackPointer) && (exit.StackOverflow() || exit.StackPointer < lane.StackLow+redZone):
		return fmt.Sprintf("this looks like a stack overflow: kernels have %s; raise the device's stack_size option",
			humanize.IBytes(lane.StackHigh-lane.StackLow))
	case badAccess && runtime.GOOS == "windows" && exit.StackPointer == 0 && !exit.HasAddress && !exit.Wild:
		return "it left no report, as happens on a library's own thread, or after a large stack overflow, for which raise the device's stack_size option"
	case exit.Signal == "SIGILL":
		return "the module was probably built for another CPU; recompile it with --iree-llvmcpu-target-cpu=host on this machine, or =generic"
	case exit.Signal == "SIGBUS" && runtime.GOOS != "darwin": // There it is also what a write to a constant raises.
		return "a mapped file of weights may have been cut short, or the machine is out of shared memory"
	case badAccess:
		return "the kernel used memory outside its buffers, or wrote to a constant; an index in an input may be out of range"
	}
	return ""
}
