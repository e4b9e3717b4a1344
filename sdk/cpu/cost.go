package cpu

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/core/hal"
)

const (
	// unknownCost stands for an export that has not been timed. It is high, so the first dispatch is spread and timed.
	unknownCost = time.Second
	// bytesPerNanosecond is about how fast one core fills or copies.
	bytesPerNanosecond = 16
)

// cost is what an export took when it was last timed. Submissions that overlap may mix their figures, which is harmless.
type cost struct {
	// nanoseconds has the bits of a float64. It is for one workgroup, or 0 if unknown.
	nanoseconds atomic.Uint64
	// bytes is the size of the bindings. With dynamic shapes, much larger ones mean that the time no longer holds.
	bytes atomic.Int64
}

func costOf(dispatch *hal.Dispatch) *cost {
	return &dispatch.Executable.(*executable).costs[dispatch.Export]
}

func bindingBytes(dispatch *hal.Dispatch) (total int64) {
	for i := range dispatch.Bindings {
		total += dispatch.Bindings[i].Length
	}
	return total
}

func workgroupCount(dispatch *hal.Dispatch) float64 {
	return float64(dispatch.Grid[0]) * float64(dispatch.Grid[1]) * float64(dispatch.Grid[2])
}

// predict returns how long a command should take on one thread, up to unknownCost.
func predict(command hal.Command) time.Duration {
	switch c := command.(type) {
	case *hal.Dispatch:
		known := costOf(c)
		each := math.Float64frombits(known.nanoseconds.Load())
		if each == 0 || bindingBytes(c) > 2*known.bytes.Load() {
			return unknownCost
		}
		if total := each * workgroupCount(c); total < float64(unknownCost) {
			return time.Duration(total)
		}
		return unknownCost
	case *hal.Fill:
		return time.Duration(c.Target.Length / bytesPerNanosecond)
	case *hal.Copy:
		return time.Duration(c.Target.Length / bytesPerNanosecond)
	}
	return 0
}

// learn records the time that all threads together spent on a command. Zero makes it unknown again.
func learn(command hal.Command, spent time.Duration) {
	if dispatch, ok := command.(*hal.Dispatch); ok {
		known := costOf(dispatch)
		known.nanoseconds.Store(math.Float64bits(float64(spent) / workgroupCount(dispatch)))
		known.bytes.Store(bindingBytes(dispatch))
	}
}
