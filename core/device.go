package core

import (
	"context"
	"runtime"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/natives"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/rawdevice"
)

// Device is a driver's device, across however many processes its crashes make it need.
type Device struct {
	rawHandle
	runtime *Runtime
	device  *device.Device
}

func newDevice(r *Runtime, inner *device.Device) *Device {
	d := &Device{runtime: r, device: inner}
	d.rawHandle = rawdevice.NewHandle(rawOpener{d})
	return d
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
	// Choice is the Name, or else the Driver, of the configuration in use: the device's own, or one of its fallbacks.
	Choice string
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
func (d *Device) Name() string {
	if d.unset() {
		return ""
	}
	return d.device.Name
}

// Status reports the device's health and memory, without waiting for anything.
func (d *Device) Status() DeviceStatus {
	if d.unset() {
		return DeviceStatus{State: DeviceClosed}
	}
	s := d.device.Status()
	return DeviceStatus{
		State:           DeviceState(s.State),
		Choice:          s.Choice,
		Driver:          s.Driver,
		FellBack:        public(s.FellBack),
		Info:            s.Info,
		PIDs:            s.PIDs,
		Restarts:        s.Restarts,
		LastError:       public(s.LastError),
		Queued:          s.Queued,
		MemoryInUse:     s.Memory.InUse,
		MemoryPeak:      s.Memory.Peak,
		MemoryAllocated: s.Memory.Allocated,
		MemoryLimit:     s.Memory.Limit,
	}
}

// Start waits until the device is ready, and starts its process if need be. Every use of a device does this itself.
func (d *Device) Start(ctx context.Context) error {
	if err := d.check(ctx); err != nil {
		return err
	}
	_, err := d.device.Session(ctx)
	return public(err)
}

// Reset ends the device's processes, as a crash would, forgets earlier failures, and starts it afresh.
func (d *Device) Reset(ctx context.Context) error {
	if err := d.check(ctx); err != nil {
		return err
	}
	if err := d.device.Reset(ctx); err != nil {
		return public(err)
	}
	return d.Start(ctx)
}

// NewTensor returns a tensor of zeros.
func (d *Device) NewTensor(ctx context.Context, t ElementType, shape ...int) (*Tensor, error) {
	return d.Upload(ctx, Array{Type: t, Shape: shape})
}

// Upload copies an array to the device.
func (d *Device) Upload(ctx context.Context, array Array) (*Tensor, error) {
	if err := d.check(ctx); err != nil {
		return nil, err
	}
	session, err := d.device.Session(ctx)
	if err != nil {
		return nil, public(err)
	}
	view, err := array.upload(ctx, session.Memory.Heap(memory.Ordinary))
	if err != nil {
		return nil, public(err)
	}
	tensor := d.runtime.newTensor(view, nil)
	tensor.blank = array.Data == nil
	return tensor, nil
}

// QueueAlloc returns a tensor with undefined content at once, and signals signal once wait is reached.
// Like every Queue method, it takes nil for no fence, and fails signal with any error that it returns.
func (d *Device) QueueAlloc(ctx context.Context, wait, signal *Fence, t ElementType, shape ...int) (*Tensor, error) {
	var view *natives.View
	done, err := d.enqueue(ctx, "Device.QueueAlloc", wait, signal, func(step sched.Step) error {
		session, err := d.device.Session(ctx)
		if err != nil {
			return err
		}
		after := step.Call.ClockAt(step.Wait)
		view, err = natives.AllocateView(step.Call.Context, session.Memory.Heap(memory.Ordinary), &after, element.Type(t), shape)
		if err != nil {
			return err
		}
		return step.Barrier()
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
	done, err := d.enqueue(ctx, "Device.QueueCopy", wait, signal, func(step sched.Step) error {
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
		if from.Packed && to.Type == element.Bool && !to.Packed {
			return invalid("cannot copy the packed booleans of %v over %v, which has a byte for each; use core.Read and core.Write",
				source, target)
		}
		if from.Buffer.Length != to.Buffer.Length {
			return invalid("cannot copy %v (%d bytes) over %v (%d bytes)", source, from.Buffer.Length, target, to.Buffer.Length)
		}
		session, err := d.device.Session(ctx)
		if err != nil {
			return err
		}
		step.Wait = step.Wait.Join(fromReady).Join(toReady)
		return session.Copy(step, to.Buffer.Range, from.Buffer.Range)
	})
	if err == nil {
		target.setReady(done)
	}
	return err
}

// QueueFree closes t at once, but keeps its memory from reuse until wait is reached. It then signals signal.
// Plain [Tensor.Close] is as safe, since queued work holds what it uses.
func (d *Device) QueueFree(ctx context.Context, wait, signal *Fence, t *Tensor) error {
	_, err := d.enqueue(ctx, "Device.QueueFree", wait, signal, func(step sched.Step) error {
		view, _, err := t.acquire(d.runtime)
		if err != nil {
			return err
		}
		defer view.Release()
		t.Close()
		return step.BarrierWith(memory.Use{Block: view.Buffer.Block})
	})
	return err
}

// enqueue runs submit as a call of its own, and returns the points that mark its end.
func (d *Device) enqueue(ctx context.Context, name string, wait, signal *Fence, submit func(sched.Step) error) (sched.Points, error) {
	if err := d.check(ctx); err != nil {
		return nil, signal.failWith(err)
	}
	defer runtime.KeepAlive(signal) // Its semaphores count as closed once the collector takes them.
	if err := d.runtime.checkPair(wait, signal); err != nil {
		return nil, public(err)
	}
	call := new(sched.Call)
	err := d.device.Domain.Begin(call, sched.Request{Context: ctx, Name: name, Signal: signal.pointsOrNil(), Fenced: true, Detached: true})
	if err == nil {
		err = call.End(submit(sched.Step{Call: call, Wait: wait.pointsOrNil(), Signal: call.Done()}))
	}
	return call.Done(), public(fault.Assign(err, call, nil))
}
