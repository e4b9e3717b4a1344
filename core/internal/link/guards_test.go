package link

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestGuardedSegmentsStayApartAsAddressesComeRound(t *testing.T) {
	g, random := newGuards(), rand.New(rand.NewPCG(1, 2))
	var live []*Segment
	for range 3 * cellCount {
		s := &Segment{Size: 1 + random.Int64N(3*cellSize)}
		address, err := g.place(s)
		if err != nil {
			t.Fatal(err)
		}
		for _, other := range live {
			at := g.bySegment[other].address
			if address < at+uint64(other.Size)+cellSize && at < address+uint64(s.Size)+cellSize {
				t.Fatalf("%d bytes at %#x are near %d at %#x", s.Size, address, other.Size, at)
			}
		}
		live = append(live, s)
		if len(live) > 20 {
			i := 5 + random.IntN(15) // The first few are constants.
			g.free(live[i])
			live = slices.Delete(live, i, i+1)
		}
	}
}

func TestGuardedAddressesRunOutWithAnError(t *testing.T) {
	g := newGuards()
	for i := range cellCount/2 + 1 {
		if _, err := g.place(&Segment{Size: 1}); (err != nil) != (i == cellCount/2) {
			t.Fatalf("segment %d gave %v", i, err)
		}
	}
}

func TestOverrunNamesTheNearestOfPackedBindings(t *testing.T) {
	g, s := newGuards(), &Segment{Size: 4096}
	address, _ := g.place(s)
	bindings := []Binding{{s, 0, 64}, {s, 4032, 60}, {s, 2048, 64}, {new(Segment), 0, 8192}}
	for offset, want := range map[int64]string{
		4100: "8 bytes past the end of binding 1",
		-4:   "4 bytes before the start of binding 0",
	} {
		if got := g.explain(address+uint64(offset), bindings); !strings.Contains(got, want) {
			t.Errorf("offset %d gives %q", offset, got)
		}
	}
	for _, address := range []uint64{0, 8, address + 100, address + 10*cellSize, 1<<64 - 1} {
		if got := g.explain(address, bindings); got != "" {
			t.Errorf("%#x gives %q", address, got)
		}
	}
}
