//go:build (linux && (amd64 || arm64)) || (windows && amd64)

package conformance

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/cpu"
)

// wrongDriver is a right CPU driver, but for the one flaw that its option names.
type wrongDriver struct{}

func (wrongDriver) Info() hal.DriverInfo {
	return hal.DriverInfo{Name: "wrong", Options: []hal.Option{{Name: "flaw", Kind: hal.TextOption, Help: "what to get wrong"}}}
}

func (wrongDriver) Devices(context.Context, hal.Settings) ([]hal.Listing, error) {
	return cpu.Devices()
}

func (wrongDriver) Open(_ context.Context, settings hal.Settings) (hal.Device, error) {
	flaw := settings.Options.Text("flaw")
	if flaw == "opens any path" {
		settings.Path = ""
	}
	hasStreams := slices.Contains(streamFlaws, flaw)
	right, err := cpu.Open(settings, cpu.Config{IDs: []string{"local-wrong"}, Concurrent: hasStreams})
	if err != nil {
		return nil, err
	}
	if hasStreams {
		return &wrongStreams{Device: right, flaw: flaw}, nil
	}
	d := &wrongDevice{Device: right, flaw: flaw, remembered: map[hal.Command]hal.Command{}}
	if flaw == "gives exhaustion no code" {
		return wrongAllocator{d}, nil
	}
	return d, nil
}

type wrongDevice struct {
	hal.Device
	flaw        string
	refusedLoad atomic.Bool
	executing   atomic.Bool
	remembered  map[hal.Command]hal.Command
}

func (d *wrongDevice) Info() hal.DeviceInfo {
	info := d.Device.Info()
	switch d.flaw {
	case "has no ID":
		info.IDs = nil
	case "changes its name":
		info.Name = time.Now().String()
	case "has a format of its own":
		info.Formats = []string{"unheard-of"}
	case "overstates its grid":
		info.Limits.Grid = [3]uint32{}
	}
	return info
}

type emptyExecutable struct{}

func (emptyExecutable) Info() hal.ExecutableInfo { return hal.ExecutableInfo{} }
func (emptyExecutable) Close() error             { return nil }

type reversedExecutable struct{ hal.Executable }

func (e reversedExecutable) Info() hal.ExecutableInfo {
	info := e.Executable.Info()
	info.Exports = slices.Clone(info.Exports)
	slices.Reverse(info.Exports)
	return info
}

func (d *wrongDevice) LoadExecutable(ctx context.Context, source hal.Source) (hal.Executable, error) {
	code, err := d.Device.LoadExecutable(ctx, source)
	switch {
	case d.flaw == "accepts noise" && err != nil:
		return emptyExecutable{}, nil
	case d.flaw == "panics on noise" && err != nil:
		panic(err)
	case d.flaw == "reorders exports" && err == nil:
		return reversedExecutable{code}, nil
	case d.flaw == "cannot load while busy" && d.executing.Load():
		d.refusedLoad.Store(true)
		return nil, hal.Errorf(hal.Unavailable, "busy")
	}
	return code, err
}

func (d *wrongDevice) Execute(work *hal.Submission) error {
	d.executing.Store(true)
	defer d.executing.Store(false)
	changed := hal.Submission{Cancel: work.Cancel}
	for _, command := range work.Commands {
		changed.Commands = append(changed.Commands, d.distort(command)...)
	}
	switch d.flaw {
	case "ignores barriers":
		slices.Reverse(changed.Commands)
	case "drops late commands":
		changed.Commands = changed.Commands[:min(len(changed.Commands), 4096)]
	case "cannot load while busy":
		for end := time.Now().Add(20 * time.Second); len(work.Commands) > 50 && !d.refusedLoad.Load() && time.Now().Before(end); {
			time.Sleep(time.Millisecond)
		}
	case "ignores cancelling":
		changed.Cancel = new(atomic.Uint32)
	case "returns early":
		time.AfterFunc(time.Minute, func() { _ = d.Device.Execute(&changed) })
		return nil
	case "blames the wrong command":
		if slices.ContainsFunc(work.Commands, isFailing) {
			return &hal.CommandError{Err: hal.Errorf(hal.Internal, "failed")}
		}
	case "hides failures":
		changed.Commands = slices.DeleteFunc(changed.Commands, isFailing)
	}
	return d.Device.Execute(&changed)
}

func isFailing(command hal.Command) bool {
	d, ok := command.(*hal.Dispatch)
	return ok && d.Executable.Info().Exports[d.Export].Name == fail.name
}

func (d *wrongDevice) distort(command hal.Command) []hal.Command {
	switch c := command.(type) {
	case *hal.Fill:
		return []hal.Command{d.distortFill(*c)}
	case *hal.Copy:
		changed := *c
		if d.flaw == "copies whole words" {
			changed.Target.Host = c.Target.Host[:c.Target.Length&^3]
		}
		return []hal.Command{&changed}
	case *hal.Dispatch:
		changed := d.distortDispatch(*c)
		if d.flaw == "runs workgroups twice" {
			return []hal.Command{changed, changed}
		}
		if d.flaw == "keeps commands" {
			if d.remembered[c] == nil {
				d.remembered[c] = changed
			}
			return []hal.Command{d.remembered[c]}
		}
		return []hal.Command{changed}
	}
	return []hal.Command{command}
}

func (d *wrongDevice) distortFill(c hal.Fill) hal.Command {
	switch d.flaw {
	case "fills bytes only":
		c.PatternSize = 1
	case "caps fills":
		c.Target.Host = c.Target.Host[:min(c.Target.Length, 1<<20)]
	}
	return &c
}

func (d *wrongDevice) distortDispatch(c hal.Dispatch) hal.Command {
	c.Constants, c.Bindings = slices.Clone(c.Constants), slices.Clone(c.Bindings)
	switch d.flaw {
	case "reverses constants":
		slices.Reverse(c.Constants)
	case "has four constants":
		clear(c.Constants[min(4, len(c.Constants)):])
	case "ignores Z":
		c.Grid[2] = 1
	}
	return &c
}

// wrongAllocator refuses everything, with an error that has no code.
type wrongAllocator struct{ *wrongDevice }

func (wrongAllocator) Allocate(int64) (hal.Memory, error) { return nil, errors.New("no room") }
