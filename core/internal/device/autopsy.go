package device

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/internal/supervisor"
)

// stackReach is how far below its stack a thread may be and still be taken for that stack's.
const stackReach = 256 << 20

// autopsy joins how the process ended with the breadcrumbs that it left, and finds the call to blame, if any.
func (l *link) autopsy() (*fault.Crash, *sched.Call) {
	exit := l.process.Exit()
	crash := &fault.Crash{
		Device: l.session.Device.Name, Cause: fmt.Sprintf("%v %v", l.process.Key, exit),
		Signal: exit.Signal, Address: exit.Address, Stderr: exit.Stderr,
	}
	if l.fatal != nil {
		crash.Cause = fmt.Sprintf("%v reported a fault that only a new process clears: %v", l.process.Key, l.fatal.Err)
		crash.Signal, crash.Place = "", l.fatal.Place
		return crash, l.queue.Head().Call
	}
	op, lane := l.running(), l.busyLane(exit.StackPointer)
	if op != nil {
		crash.Place = l.whereabouts(op, lane)
	}
	crash.Hint = hint(exit, lane, crash.Dispatch != "" && !l.info.Private)
	if op != nil && (exit.Fault || l.givenUp) {
		return crash, op.Call
	}
	return crash, nil
}

// running returns the submission that the plugin says it is executing.
func (l *link) running() *sched.Op {
	if op := l.queue.Head(); op != nil && op.ID == l.page.Running.Load() {
		return op
	}
	return nil
}

// busyLane returns a copy of the lane whose stack holds stackPointer, or else of any that is busy, or an idle one.
func (l *link) busyLane(stackPointer uint64) hal.Lane {
	var found hal.Lane
	for _, lane := range &l.page.Lanes {
		if lane.Command == 0 {
			continue
		}
		if found.Command == 0 || onStack(lane, stackPointer) && (!onStack(found, stackPointer) || lane.StackHigh < found.StackHigh) {
			found = lane
		}
	}
	return found
}

func onStack(lane hal.Lane, address uint64) bool {
	return address != 0 && address <= lane.StackHigh && address+stackReach >= lane.StackLow
}

func (l *link) whereabouts(op *sched.Op, lane hal.Lane) fault.Place {
	if lane.Command == 0 {
		return fault.Place{}
	}
	place := op.Work.(*submission).recording.place(l.page.Base.Load() + lane.Command)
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
