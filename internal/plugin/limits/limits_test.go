package limits

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core/hal"
)

func TestLimits(t *testing.T) {
	bounds := &hal.Limits{Grid: [3]uint32{0, 100, 100}, GridThreads: [3]uint64{6400, 0, 0}, BlockThreads: 64, Bindings: 4, SharedMemory: 10}
	export := &hal.Export{Block: [3]uint32{64, 1, 1}, Bindings: 2}
	for i, c := range []struct {
		err  error
		want string
	}{
		{CheckGrid(bounds, export, [3]uint32{100, 100, 100}), "<nil>"},
		{CheckGrid(bounds, export, [3]uint32{101, 1, 1}), "101 workgroups along the X axis, and the device's limit is 100"},
		{CheckGrid(bounds, export, [3]uint32{1, 1, 101}), "Z axis"},
		{CheckGrid(bounds, export, [3]uint32{0, 500, 1}), "<nil>"},
		{CheckDispatch(bounds, export, 4, 99), "<nil>"},
		{CheckDispatch(bounds, export, 5, 0), "5 bindings, and the device's limit is 4"},
		{CheckDispatch(bounds, export, 1, 0), "is given 1 bindings"},
		{CheckDispatch(bounds, &hal.Export{Block: [3]uint32{64, 2, 1}}, 0, 0), "128 threads in a block"},
		{CheckDispatch(bounds, &hal.Export{SharedMemory: 11}, 0, 0), "11 bytes of shared memory"},
	} {
		if !strings.Contains(fmt.Sprint(c.err), c.want) {
			t.Errorf("case %d: got %v, want %q", i, c.err, c.want)
		}
	}
}

func TestAlignment(t *testing.T) {
	bindings := []hal.Range{{Offset: 512, Length: 4}, {Offset: 3}, {Offset: 320, Length: 4}}
	if err := CheckAlignment(64, bindings); err != nil {
		t.Error(err)
	}
	if err := CheckAlignment(256, bindings); err == nil || !strings.Contains(err.Error(), "binding 2 starts 64 bytes past a multiple of 256") {
		t.Errorf("got %v", err)
	}
}
