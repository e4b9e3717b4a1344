package testdriver

import (
	"github.com/ireerun/ireerun/core/hal"
)

type privateDevice struct{ *device }

type block []byte

func (b *block) Close() error { return nil }

func (d privateDevice) Allocate(size int64) (hal.Memory, error) {
	if err := d.step("Allocate"); err != nil {
		return nil, err
	}
	const aligned = 64 << 10 // Go puts anything of this size on a page's boundary.
	return new(block(make([]byte, max(size, aligned))[:size])), nil
}

func (d privateDevice) Execute(work *hal.Submission) error {
	translated := hal.Submission{Cancel: work.Cancel, Slot: work.Slot}
	for _, command := range work.Commands {
		switch c := command.(type) {
		case *hal.Fill:
			command = &hal.Fill{Target: onHost(c.Target), Pattern: c.Pattern, PatternSize: c.PatternSize}
		case *hal.Copy:
			command = &hal.Copy{Source: onHost(c.Source), Target: onHost(c.Target)}
		case *hal.Dispatch:
			dispatch := *c
			dispatch.Bindings = nil
			for _, binding := range c.Bindings {
				if binding.Memory == nil {
					return hal.Errorf(hal.Internal, "core bound host memory on a device that has its own")
				}
				dispatch.Bindings = append(dispatch.Bindings, onHost(binding))
			}
			command = &dispatch
		}
		translated.Commands = append(translated.Commands, command)
	}
	return d.device.Execute(&translated)
}

func onHost(r hal.Range) hal.Range {
	if r.Memory == nil {
		return r
	}
	return hal.Range{Host: (*r.Memory.(*block))[r.Offset:][:r.Length], Length: r.Length}
}
