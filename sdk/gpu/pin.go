package gpu

import (
	"fmt"
	"slices"
	"sync"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/gpu/internal/abi"
)

// pin is page-locked host memory, which the GPU copies to and from without the CPU's help.
type pin struct {
	device *device
	block  []byte
}

// pinSet is the pins of a device.
type pinSet struct {
	enabled bool
	refusal sync.Once
	mu      sync.Mutex // Guards pins.
	pins    []*pin
}

func (s *pinSet) add(p *pin) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pins = append(s.pins, p)
}

func (s *pinSet) remove(p *pin) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pins = slices.DeleteFunc(s.pins, func(other *pin) bool { return other == p })
}

// covers reports whether bytes lie within one pin.
func (s *pinSet) covers(bytes []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	start := hostAddress(bytes)
	for _, p := range s.pins {
		if base := hostAddress(p.block); start >= base && start-base+uintptr(len(bytes)) <= uintptr(len(p.block)) {
			return true
		}
	}
	return false
}

// refusesPin reports whether a result means only that such memory cannot be pinned here. Shared memory, sandboxes and
// a second GPU in the process get these answers in place of a plain "unsupported". Lockable memory runs
// out long before the host's does.
func refusesPin(result Result) bool {
	switch result {
	case abi.OutOfMemory, abi.NotSupported, abi.InvalidValue, abi.OperatingSystem, abi.AlreadyRegistered, abi.NotPermitted:
		return true
	}
	return false
}

// Pin implements [hal.Pinner].
func (d *device) Pin(block []byte) (hal.Memory, error) {
	if !d.pins.enabled || len(block) == 0 {
		return nil, nil
	}
	var refusal error
	err := d.inContext(func() error {
		err := d.library.Call(d.symbols.HostRegister, hostAddress(block), uintptr(len(block)), abi.HostRegisterPortable)
		if refusesPin(resultOf(err)) {
			refusal = err
			err = nil
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("pinning %s of host memory, which the device option %s = false avoids: %w",
			bytesText(len(block)), pinOption, err)
	}
	if refusal != nil {
		d.pins.refusal.Do(func() {
			d.logger.Warn("host memory cannot be pinned, so copies will be slower", "bytes", len(block), "cause", refusal)
		})
		return nil, nil
	}
	p := &pin{d, block}
	d.pins.add(p)
	return p, nil
}

// Close may wait for every stream. That cannot be put off, since the block is unmapped next.
func (p *pin) Close() error {
	d := p.device
	d.pins.remove(p)
	return d.inContext(func() error { return d.library.Call(d.symbols.HostUnregister, hostAddress(p.block)) })
}
