package conformance

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/core/hal"
)

func deviceChecks() []check {
	return []check{
		{"device/info", "Device.Info gives a name, at least one ID and at least one format", checkInfo},
		{"device/unknown-path", "Driver.Open refuses a path that names no device, with an error", checkUnknownPath},
		{"device/reopen", "a device can be opened again after its process has ended, and is the same device", checkReopen},
		{
			"executable/exports",
			"Executable.Info lists the exports in the compiler's order, with no more bindings and constants than they read",
			checkExports,
		},
		{"executable/damaged", "LoadExecutable takes untrusted data, and refuses what is damaged with an error", checkDamaged},
		{"executable/independent", "closing one executable leaves the others working", checkIndependent},
	}
}

func checkInfo(s *session) {
	complete := func(list []string) bool { return len(list) > 0 && !slices.Contains(list, "") }
	if s.info.Name == "" || !complete(s.info.IDs) || !complete(s.info.Formats) {
		s.failf("the device has the name %q, the IDs %q and the formats %q", s.info.Name, s.info.IDs, s.info.Formats)
	}
}

func checkUnknownPath(s *session) {
	const path = "no-such-device"
	runtime, err := s.openAgain(func(c *core.DeviceConfig) {
		driver, _, _ := strings.Cut(c.Driver, "://")
		c.Driver = driver + "://" + path
	})
	if runtime != nil {
		s.failf("the path %q opened a device", path)
	}
	if _, crashed := errors.AsType[*core.CrashError](err); crashed {
		s.failf("the path %q ended the process: %v", path, err)
	}
}

func checkReopen(s *session) {
	before := s.info
	s.must("opening the device again", s.device.Reset(s.ctx))
	s.attach(s.device)
	if s.info.Name != before.Name || !slices.Equal(s.info.IDs, before.IDs) || !slices.Equal(s.info.Formats, before.Formats) {
		s.failf("the device was %q, with the IDs %q and formats %q, and is now %q, with %q and %q",
			before.Name, before.IDs, before.Formats, s.info.Name, s.info.IDs, s.info.Formats)
	}
	s.stillWorks()
}

func checkExports(s *session) {
	exports := s.kernels().Info().Exports
	kernels := []kernel{scaleAdd, reverse, mark, scatter, churn, fail}
	if len(exports) != len(kernels) {
		s.failf("the executable has %d exports, not %d", len(exports), len(kernels))
	}
	for i, k := range kernels {
		if e := exports[i]; e.Name != k.name || e.Bindings > k.bindings || e.Constants > k.constants {
			s.failf("export %d is %s with %d bindings and %d constants, not %s with at most %d and %d",
				i, e.Name, e.Bindings, e.Constants, k.name, k.bindings, k.constants)
		}
	}
}

func checkDamaged(s *session) {
	for _, format := range s.info.Formats {
		for _, data := range [][]byte{{0}, bytes.Repeat([]byte{0xff}, 4096), noise(1, 4096)} {
			if _, err := s.load(hal.Source{Format: format, Data: data}); err == nil {
				s.failf("%d bytes of noise were accepted as an executable of the format %s", len(data), format)
			} else if errors.Is(err, core.ErrDeviceLost) || s.ctx.Err() != nil {
				s.failf("loading %d bytes of noise in the format %s: %v", len(data), format, err)
			}
		}
	}
	s.stillWorks()
}

func checkIndependent(s *session) {
	out := s.buffer("out", 64)
	for range 3 {
		old := s.kernels()
		s.verify(dispatch(mark, row(16), nil, out.all()))
		_, s.code = s.findKernels()
		old.close()
	}
	s.verify(dispatch(mark, row(16), nil, out.all()))
}
