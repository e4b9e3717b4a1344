package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-isatty"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/profile"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/filename"
)

const (
	progressDelay    = time.Second
	progressInterval = 200 * time.Millisecond
)

// startProfile records spans if a trace file or the table of dispatches is wanted. Calling end writes them.
func (a *app) startProfile(runtime *core.Runtime, path string, table bool) (end func() error, err error) {
	if path == "" && !table {
		return func() error { return nil }, nil
	}
	var file *os.File
	if path != "" {
		file, err = filename.Create(path)
		if err != nil {
			return nil, invalid("--profile: %w", err)
		}
	}
	runtime.StartProfile()
	return func() error {
		spans := runtime.StopProfile()
		err := profile.WriteSlowest(a.stderr, spans)
		if file != nil {
			err = errors.Join(err, profile.WriteTrace(file, spans), file.Close())
		}
		return err
	}, nil
}

// printStatistics has the layout of the stock tools. A device has one pool, which is shown as its local memory.
func printStatistics(w io.Writer, devices []*core.Device) {
	const row = "%12s: %12dB peak / %12dB allocated / %12dB freed / %12dB live\n"
	for _, device := range devices {
		s := device.Status()
		fmt.Fprintf(w, "Device: %s\n[[ iree_hal_allocator_t memory statistics ]]\n", device.Name())
		fmt.Fprintf(w, row, "HOST_LOCAL", 0, 0, 0, 0)
		fmt.Fprintf(w, row+"\n", "DEVICE_LOCAL", s.MemoryPeak, s.MemoryAllocated, s.MemoryAllocated-s.MemoryInUse, s.MemoryInUse)
	}
}

// showProgress keeps a line on a terminal up to date from when a step has taken a while until stop is called.
func showProgress(w io.Writer, line func() string) (stop func()) {
	if file, ok := w.(*os.File); !ok || !isatty.IsTerminal(file.Fd()) || !allowEscapes(file) {
		return func() {}
	}
	const eraseLine = "\r\x1b[K"
	start := time.Now()
	stopping := make(chan struct{})
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for wait := progressDelay; ; wait = progressInterval {
			select {
			case <-time.After(wait):
				fmt.Fprintf(w, "%s%s, %.0f s", eraseLine, line(), time.Since(start).Seconds())
			case <-stopping:
				if wait == progressInterval {
					fmt.Fprint(w, eraseLine)
				}
				return
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}

func activity(runtime *core.Runtime) string {
	var inUse int64
	for _, device := range runtime.Devices() {
		s := device.Status()
		if s.State == core.DeviceStarting {
			return "starting " + device.Name()
		}
		inUse += s.MemoryInUse
	}
	return humanize.IBytes(uint64(inUse)) + " allocated"
}
