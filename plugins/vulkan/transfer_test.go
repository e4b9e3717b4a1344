package vulkan

import (
	"bytes"
	"testing"

	"github.com/ireerun/ireerun/core/hal"
)

func TestZeroingStagingAlsoClearsWhatAFailedTransferLeft(t *testing.T) {
	s := &stream{device: &device{settings: hal.Settings{ZeroMemory: true}}}
	for turn := range s.staging {
		s.staging[turn] = &buffer{size: stagingBytes, mapped: make([]byte, stagingBytes)}
	}
	for _, length := range []int64{stagingBytes + 100, 4} { // Only the second is ended.
		for part := 0; int64(part)*stagingBytes < length; part++ {
			staged, _, err := s.stage(part, hal.Range{Length: length})
			if err != nil {
				t.Fatal(err)
			}
			copy(hostBytes(&staged), bytes.Repeat([]byte{1}, stagingBytes))
		}
	}
	if err := s.endTransfer(); err != nil {
		t.Fatal(err)
	}
	for turn, b := range s.staging {
		if left := bytes.IndexByte(b.mapped, 1); left >= 0 {
			t.Errorf("staging buffer %d has data from byte %d", turn, left)
		}
	}
}
