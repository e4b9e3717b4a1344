//go:build !linux || ireerun_portable

package native

import (
	"math/bits"
	"sync/atomic"
)

// room is where the threads of one group sleep, whatever their words.
type room struct {
	sleepers atomic.Int32
	// wakes counts the calls of Wake that have found sleepers.
	wakes counter
}

var rooms [32]room

// Sleep blocks, if word still holds the value, until a [Wake] for its group, which is one bit. It may also return early.
func Sleep(word *atomic.Uint32, value, group uint32) {
	r := &rooms[bits.TrailingZeros32(group)]
	r.sleepers.Add(1)
	defer r.sleepers.Add(-1)
	if wakes := r.wakes.Load(); word.Load() == value {
		r.wakes.awaitChange(wakes)
	}
}

// Wake ends the [Sleep] of every thread in the groups. Change the word first.
func Wake(_ *atomic.Uint32, groups uint32) {
	for ; groups != 0; groups &= groups - 1 {
		if r := &rooms[bits.TrailingZeros32(groups)]; r.sleepers.Load() > 0 {
			r.wakes.raise()
		}
	}
}
