package link

import (
	"cmp"
	"slices"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/supervisor"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// stackReach is how far below its stack a thread may be and still be taken for that stack's.
const stackReach = 256 << 20

// upkeepMethod names what the driver does under [wire.UpkeepID]. It has no caller, so a crash in it has no culprit.
const upkeepMethod = "a release or a pin"

// noSlot is that of a submission which is on a device's stream, and which no thread of the plugin is waiting for yet.
const noSlot = wire.MaxSlots

// suspect is something that the plugin was doing when it ended. One of run and request is set.
type suspect struct {
	run      *run
	request  *request
	panicked bool
}

func (s *suspect) caller() any {
	if s.run != nil {
		return s.run.call.Outermost()
	}
	return s.request.caller
}

// suspectsLocked returns the running submissions, oldest first, any others on the device's streams,
// and then the requests that the driver is serving.
func (l *Link) suspectsLocked() []suspect {
	var suspects []suspect
	for _, r := range l.runningLocked() {
		suspects = append(suspects, suspect{run: &r, panicked: l.slots[r.slot].Panicked.Load() != 0})
	}
	for _, entry := range l.onDeviceLocked() {
		if !slices.ContainsFunc(suspects, func(s suspect) bool { return s.run.id == entry.id }) {
			suspects = append(suspects, suspect{run: &run{flight: entry, slot: noSlot}})
		}
	}
	for _, r := range l.requests {
		// A plugin that does not mark its requests may be serving any of them.
		if slot := l.page.FindRequest(r.id); slot != nil || !l.marksRequests {
			suspects = append(suspects, suspect{request: r, panicked: slot != nil && slot.Panicked.Load() != 0})
		}
	}
	if slot := l.page.FindRequest(wire.UpkeepID); slot != nil {
		suspects = append(suspects, suspect{request: &request{method: upkeepMethod}, panicked: slot.Panicked.Load() != 0})
	}
	return suspects
}

// findGuiltyLocked returns what the process ended for, or nil if the evidence does not point to one caller.
func (l *Link) findGuiltyLocked(suspects []suspect, exit supervisor.Exit, faulted hal.Lane) *suspect {
	named := ofOneCaller(suspects, func(s suspect) bool { return s.run != nil && s.run.id == l.culprit })
	if named != nil || !exit.Fault {
		return named
	}
	// A native kernel is unlikely to have caused a fault on another stack than its own, or a failure of Go's runtime.
	// It cannot have panicked.
	outsideKernels := exit.Panic != "" || exit.StackPointer != 0
	inLane := faulted.Command != 0 && !belowGuard(faulted, exit.StackPointer)
	// The strongest evidence comes first.
	return cmp.Or(
		ofOneCaller(suspects, func(s suspect) bool { return s.run != nil && inLane && s.run.slot == faulted.Slot }),
		ofOneCaller(suspects, func(s suspect) bool { return s.panicked }),
		ofOneCaller(suspects, func(s suspect) bool { return outsideKernels && !l.inNativeKernel(s) }),
		ofOneCaller(suspects, func(s suspect) bool { return !exit.Raised || !l.inNativeKernel(s) }),
	)
}

// ofOneCaller returns the first suspect that matches, or nil if none does or those of several callers do.
func ofOneCaller(suspects []suspect, matches func(suspect) bool) *suspect {
	first := slices.IndexFunc(suspects, matches)
	if first < 0 {
		return nil
	}
	for _, other := range suspects[first+1:] {
		if matches(other) && other.caller() != suspects[first].caller() {
			return nil
		}
	}
	return &suspects[first]
}

func (l *Link) inNativeKernel(s suspect) bool {
	if s.run == nil {
		return false
	}
	lane := l.busyLane(s.run.slot)
	return lane.HasWorkgroup != 0 && s.run.work.IsNative(s.run.base+lane.Command)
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

func onStack(lane hal.Lane, address uint64) bool {
	return address != 0 && address <= lane.StackHigh && address+stackReach >= lane.StackLow
}

// belowGuard reports whether an address lies where the stack of some other thread may be.
func belowGuard(lane hal.Lane, address uint64) bool {
	return lane.StackGuard != 0 && address+uint64(lane.StackGuard) < lane.StackLow
}

// onDeviceLocked returns the submissions on the streams of an asynchronous device.
func (l *Link) onDeviceLocked() []flight {
	var found []flight
	for _, entry := range &l.flights.window {
		if entry.id != 0 && l.page.OnDevice.Has(entry.id) {
			found = append(found, entry)
		}
	}
	return found
}

// sharedByCallersLocked reports whether the streams of an asynchronous device have work that is not a caller's.
// With nil, it reports whether they have that of several.
func (l *Link) sharedByCallersLocked(caller any) bool {
	all := l.onDeviceLocked()
	if caller == nil && len(all) > 0 {
		caller = all[0].call.Outermost()
	}
	return slices.ContainsFunc(all, func(f flight) bool { return f.call.Outermost() != caller })
}
