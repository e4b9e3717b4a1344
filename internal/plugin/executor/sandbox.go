package executor

import (
	"context"
	"runtime"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// Sandbox confines this process. It is an interface so that core, which can serve a plugin itself, does not link it in.
type Sandbox interface {
	// Prepare comes before the driver opens anything. It fails if the system cannot confine a process with those needs.
	Prepare(needs hal.Needs, host *platform.Channel) error
	// Enter confines every thread for good, and sends the host the seccomp listener. So many threads run kernels.
	Enter(needs hal.Needs, bounds wire.Bounds, kernelThreads int, host *platform.Channel) error
}

// openDevice also returns the driver's needs, if it is to be confined.
func (s *Server) openDevice(ctx context.Context, settings hal.Settings) (device hal.Device, needs hal.Needs, err error) {
	if settings.Sandboxed {
		driver, declares := s.driver.(hal.Confinable)
		if !declares || s.sandbox == nil {
			return nil, needs, status.Errorf(status.FailedPrecondition,
				"%s does not declare what it needs in a sandbox; its author can add the method Needs of hal.Confinable", s.driver.Info().Name)
		}
		needs = driver.Needs(settings)
		if err := s.sandbox.Prepare(needs, s.channel); err != nil {
			return nil, needs, err
		}
	}
	device, err = s.driver.Open(ctx, settings)
	return device, needs, err
}

// confine returns the bounds that are in force.
func (s *Server) confine(needs hal.Needs, bounds wire.Bounds, opened wire.OpenReply) (*wire.Bounds, error) {
	kernelThreads := max(busyThreads(opened), 1) + opened.Slots
	bounds.Threads += kernelThreads + runtime.GOMAXPROCS(0)
	bounds.Memory += max(needs.Memory, 0)
	s.confined.Store(true)
	return &bounds, s.sandbox.Enter(needs, bounds, kernelThreads, s.channel)
}
