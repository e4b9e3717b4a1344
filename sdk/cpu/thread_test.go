package cpu

import "testing"

func TestFurtherSlotsHaveNarrowGuardsOnlyIfAddressesAreLimited(t *testing.T) {
	worker, further := threadPlace{index: 1, concurrency: 2}, threadPlace{index: 2, concurrency: 2}
	got := [...]int{worker.guardSize(false), worker.guardSize(true), further.guardSize(false), further.guardSize(true)}
	if want := [...]int{256 << 20, 256 << 20, 256 << 20, 16 << 20}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
