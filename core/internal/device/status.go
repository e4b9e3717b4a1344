package device

import "github.com/ireerun/ireerun/core/hal"

// State is a device's health. Package core documents each.
type State string

// The states.
const (
	Starting State = "starting"
	Ready    State = "ready"
	Lost     State = "lost"
	Down     State = "down"
	Closed   State = "closed"
)

// Status is a snapshot of a device.
type Status struct {
	State State
	// Driver is the name or URI in use. FellBack says why, if it is not the first choice.
	Driver   string
	FellBack error
	// Info is empty until the device has started once.
	Info hal.DeviceInfo
	// PIDs are the driver's process and then those of its providers.
	PIDs []int
	// Restarts counts starts after the first, and LastError is the latest loss or failed start.
	Restarts  int
	LastError error
	// Queued is how many submissions the processes hold.
	Queued int
	// Memory figures are in bytes, and leave out weights that are mapped from files. MemoryAllocated only ever grows.
	MemoryInUse, MemoryPeak, MemoryAllocated, MemoryLimit int64
}

// Status returns a snapshot.
func (d *Device) Status() Status {
	s := d.current.Load()
	alive := s != nil && s.Err() == nil
	if s != nil && !alive {
		<-s.accounted
	}
	result := d.ownStatus(alive)
	if s == nil {
		return result
	}
	result.Info = s.Info.DeviceInfo
	for _, l := range s.currentLinks() {
		result.Queued += l.Queue.Len()
		if alive && l.Process.PID != 0 {
			result.PIDs = append(result.PIDs, l.Process.PID)
		}
	}
	return result
}

// ownStatus returns the part of a status that outlasts sessions.
func (d *Device) ownStatus(alive bool) Status {
	d.mu.Lock()
	defer d.mu.Unlock()
	result := Status{
		State:     d.stateLocked(alive),
		Driver:    d.choices[0].Driver,
		FellBack:  d.fellBack,
		Restarts:  max(d.starts-1, 0),
		LastError: d.lastError,
	}
	if d.account != nil {
		usage := d.account.Usage()
		result.MemoryInUse = usage.InUse
		result.MemoryPeak = usage.Peak
		result.MemoryAllocated = usage.Allocated
		result.MemoryLimit = usage.Limit
	}
	return result
}

func (d *Device) stateLocked(alive bool) State {
	switch {
	case d.set.Scheduler.Err() != nil:
		return Closed
	case alive:
		return Ready
	case d.attempt != nil && !d.attempt.ended():
		return Starting
	case d.refusalLocked() != nil:
		return Down
	default:
		return Lost
	}
}
