package device

import (
	"cmp"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/memory"
)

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

// Status is a snapshot of a device. core.DeviceStatus documents the fields.
type Status struct {
	State               State
	Choice, Driver      string
	FellBack, LastError error
	Info                hal.DeviceInfo
	PIDs                []int
	Restarts, Queued    int
	Memory              memory.Usage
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
		Choice:    cmp.Or(d.choices[0].Name, d.choices[0].Driver),
		Driver:    d.choices[0].Driver,
		FellBack:  d.fellBack,
		Restarts:  max(d.starts-1, 0),
		LastError: d.lastError,
	}
	if d.account != nil {
		result.Memory = d.account.Usage()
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
