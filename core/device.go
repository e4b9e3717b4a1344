package core

import (
	"context"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/natives"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/element"
)

// Device is a driver's device, across however many processes its crashes make it need.
type Device struct {
	runtime *Runtime
	device  *device.Device
}

// DeviceState is a device's health.
type DeviceState string

// The states of a device.
const (
	DeviceStarting DeviceState = "starting"
	DeviceReady    DeviceState = "ready"
	// DeviceLost means that the process died or did not start. The next use starts a fresh one.
	DeviceLost DeviceState = "lost"
	// DeviceDown means that the [RestartPolicy] allows no start for now.
	DeviceDown   DeviceState = "down"
	DeviceClosed DeviceState = "closed"
)

// DeviceStatus is a snapshot of a device.
type DeviceStatus struct {
	State DeviceState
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

// Name returns the device's configured name.
func (d *Device) Name() string { return d.device.Name }

// Status reports the device's health and memory, without waiting for anything.
func (d *Device) Status() DeviceStatus {
	s := d.device.Status()
	return DeviceStatus{
		State: DeviceState(s.State), Driver: s.URI, FellBack: public(s.FellBack), Info: s.Info, PIDs: s.PIDs,
		Restarts: s.Restarts, LastError: public(s.LastError), Queued: s.Queued,
		MemoryInUse: s.Memory.InUse, MemoryPeak: s.Memory.Peak, MemoryAllocated: s.Memory.Allocated, MemoryLimit: s.Memory.Limit,
	}
}

// Start waits until the device is ready, and starts its process if need be. Every use of a device does this itself.
func (d *Device) Start(ctx context.Context) error {
	_, err := d.device.Session(ctx)
	return public(err)
}

// Reset ends the device's processes, as a crash would, forgets earlier failures, and starts it afresh.
func (d *Device) Reset(ctx context.Context) error {
	d.device.Reset()
	return d.Start(ctx)
}

// NewTensor returns a tensor of zeros.
func (d *Device) NewTensor(ctx context.Context, t ElementType, shape ...int) (*Tensor, error) {
	return d.Upload(ctx, Array{Type: t, Shape: shape})
}

// Upload copies an array to the device.
func (d *Device) Upload(ctx context.Context, array Array) (*Tensor, error) {
	session, err := d.device.Session(ctx)
	if err != nil {
		return nil, public(err)
	}
	view, err := array.upload(ctx, session, device.Ordinary)
	if err != nil {
		return nil, public(err)
	}
	return d.runtime.newTensor(view, nil), nil
}

// QueueAlloc returns a tensor with undefined content at once, and signals signal once wait is reached.
// Like every Queue method, it takes nil for no fence, and fails signal with any error that it returns.
func (d *Device) QueueAlloc(ctx context.Context, wait, signal *Fence, t ElementType, shape ...int) (*Tensor, error) {
	var view *natives.View
	done, err := d.runtime.enqueue(ctx, "Device.QueueAlloc", wait, signal, func(call *sched.Call, wait, signal sched.Points) error {
		session, err := d.device.Session(ctx)
		if err != nil {
			return err
		}
		if view, err = natives.AllocateView(ctx, session, device.Ordinary, element.Type(t), shape); err != nil {
			return err
		}
		return call.Barrier(wait, signal, sched.Origin{})
	})
	if err != nil {
		if view != nil {
			view.Release()
		}
		return nil, err
	}
	return d.runtime.newTensor(view, done), nil
}

// QueueCopy copies source over target, which has as many bytes, once wait is reached and both tensors are ready.
// It then signals signal. The tensors may be on any devices. The context governs the copy until it is done.
func (d *Device) QueueCopy(ctx context.Context, wait, signal *Fence, target, source *Tensor) error {
	done, err := d.runtime.enqueue(ctx, "Device.QueueCopy", wait, signal, func(call *sched.Call, wait, signal sched.Points) error {
		from, fromReady, err := source.acquire(d.runtime)
		if err != nil {
			return err
		}
		defer from.Release()
		to, toReady, err := target.acquire(d.runtime)
		if err != nil {
			return err
		}
		defer to.Release()
		if from.Buffer.Length != to.Buffer.Length {
			return invalid("cannot copy %v (%d bytes) over %v (%d bytes)", source, from.Buffer.Length, target, to.Buffer.Length)
		}
		session, err := d.device.Session(ctx)
		if err != nil {
			return err
		}
		return session.Copy(call, wait.Join(fromReady).Join(toReady), signal, to.Buffer.Range, from.Buffer.Range, sched.Origin{})
	})
	if err == nil {
		target.setReady(done)
	}
	return err
}

// QueueFree closes t at once, but keeps its memory from reuse until wait is reached. It then signals signal.
// Plain [Tensor.Close] is as safe, since queued work holds what it uses.
func (d *Device) QueueFree(ctx context.Context, wait, signal *Fence, t *Tensor) error {
	_, err := d.runtime.enqueue(ctx, "Device.QueueFree", wait, signal, func(call *sched.Call, wait, signal sched.Points) error {
		view, _, err := t.acquire(d.runtime)
		if err != nil {
			return err
		}
		t.Close()
		return call.Hold(wait, signal, view, sched.Origin{})
	})
	return err
}

// enqueue runs submit as a call of its own, and returns the points that mark its end.
func (r *Runtime) enqueue(ctx context.Context, name string, wait, signal *Fence,
	submit func(call *sched.Call, wait, signal sched.Points) error,
) (sched.Points, error) {
	if err := r.checkPair(wait, signal); err != nil {
		return nil, public(err)
	}
	call := &sched.Call{Name: name, Context: ctx}
	done, err := r.set.Scheduler.Begin(call, signal.pointsOrNil(), true)
	if err == nil {
		err = call.End(submit(call, wait.pointsOrNil(), done))
	}
	return done, public(err)
}
