// Package sample has what the soak and load commands both measure.
package sample

import (
	"os"
	"slices"
	"time"

	"github.com/ireerun/ireerun/core"
)

// Durations are measured times.
type Durations []time.Duration

// Percentile sorts d, and returns the time that the given percentage does not exceed.
func (d Durations) Percentile(percent int) time.Duration {
	if len(d) == 0 {
		return 0
	}
	slices.Sort(d)
	return d[(len(d)-1)*percent/100]
}

// Footprint is what this process and its plugins hold together.
type Footprint struct {
	// PSS is in bytes, and counts a shared page once.
	PSS         int64
	Descriptors int
	CPU         time.Duration
}

// Measure adds up this process and the plugins of a runtime.
func Measure(runtime *core.Runtime) Footprint {
	pids := []int{os.Getpid()}
	for _, device := range runtime.Devices() {
		pids = append(pids, device.Status().PIDs...)
	}
	var total Footprint
	for _, pid := range pids {
		total.add(pid)
	}
	return total
}

// MiB returns the PSS in MiB.
func (f Footprint) MiB() float64 { return float64(f.PSS) / (1 << 20) }
