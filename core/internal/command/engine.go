// Package command checks and records commands, and submits them to the plugins of a device. It copies memory that a
// device cannot reach, and splits work that needs several plugins.
package command

import (
	"github.com/ireerun/ireerun/core/internal/link"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/sched"
)

// Engine runs commands on one life of a device. Its recordings and executables are lost with that.
type Engine struct {
	Info   *link.Info
	Memory *memory.Pool

	driver  *link.Link
	profile *Profile
}

// NewEngine returns the engine of a driver, with an empty pool. It adds to the settings what the driver knows.
func NewEngine(driver *link.Link, settings memory.Settings, profile *Profile) *Engine {
	e := &Engine{Info: &driver.Info, driver: driver, profile: profile}
	settings.Device = driver.Device()
	settings.Guarded = driver.Guarded()
	settings.Transfers = e
	if driver.Info.Private {
		settings.Allocator = driver
	}
	if driver.Info.Imports {
		settings.Importer = driver
	}
	e.Memory = memory.NewPool(settings)
	return e
}

// Once submits what record records, once.
func (e *Engine) Once(step sched.Step, record func(*Recording) error) error {
	r := e.NewRecording()
	defer r.Release()
	r.CountIn(step.Call.Quota)
	if err := record(r); err != nil {
		return err
	}
	r.Finish()
	return r.Submit(step, nil)
}

// Copy queues one copy.
func (e *Engine) Copy(step sched.Step, target, source memory.Range) error {
	return e.Once(step, func(r *Recording) error { return r.Copy(Operand{Range: target}, Operand{Range: source}) })
}

// Zero queues a fill with zeros.
func (e *Engine) Zero(step sched.Step, target memory.Range) error {
	return e.Once(step, func(r *Recording) error { return r.Fill(Operand{Range: target}, 0, 1) })
}
