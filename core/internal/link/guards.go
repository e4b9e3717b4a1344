package link

import (
	"fmt"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/status"
)

// With guarded buffers, the host says where the plugin maps each segment, and so can tell what a bad address means.
// A segment starts a cell of the address space, and at least one empty cell follows it. Cells are used in turn, so those
// of a freed segment stay empty for as long as can be.

const (
	// cellSize is no power of two, so that a bad index which is one does not land in another buffer.
	cellSize  = 301 << 20
	cellCount = platform.HalfRegion / cellSize
	// underrunReach is how far below a segment an address counts as before that, and not as past the one below.
	underrunReach = 16 << 20
)

// Binding is the bytes of a segment that a dispatch is given.
type Binding struct {
	Segment        *Segment
	Offset, Length int64
}

// placement is where a segment is, or was.
type placement struct {
	address uint64
	size    int64
	freed   bool
}

// guards is the layout of a plugin's segments. The link's lock guards it.
type guards struct {
	// cells has the latest placement that took each one.
	cells     [cellCount]*placement
	next      int
	bySegment map[*Segment]*placement
}

func newGuards() *guards { return &guards{bySegment: map[*Segment]*placement{}} }

func firstCellAddress() uint64 { return platform.RegionStart() + platform.HalfRegion }

// place returns the address for a segment.
func (g *guards) place(s *Segment) (uint64, error) {
	needed := int((s.Size+cellSize-1)/cellSize) + 1
	run := 0
	for range cellCount + needed {
		if g.next == cellCount {
			g.next = 0
			run = 0
		}
		if p := g.cells[g.next]; p == nil || p.freed {
			run++
		} else {
			run = 0
		}
		g.next++
		if run == needed {
			return g.take(s, g.next-needed, g.next), nil
		}
	}
	return 0, status.Errorf(status.ResourceExhausted, "there are no addresses left for more than %d guarded buffers", len(g.bySegment))
}

func (g *guards) take(s *Segment, first, end int) uint64 {
	p := &placement{address: firstCellAddress() + uint64(first)*cellSize, size: s.Size}
	for cell := first; cell < end; cell++ {
		g.cells[cell] = p
	}
	g.bySegment[s] = p
	return p.address
}

func (g *guards) free(s *Segment) {
	if p := g.bySegment[s]; p != nil {
		p.freed = true
		delete(g.bySegment, s)
	}
}

// explain returns a clause on a bad access by a dispatch, or "" if the address tells nothing.
func (g *guards) explain(address uint64, bindings []Binding) string {
	cell := (address + underrunReach - firstCellAddress()) / cellSize
	if cell >= cellCount || g.cells[cell] == nil {
		return ""
	}
	p := g.cells[cell]
	offset := int64(address - p.address)
	if offset >= 0 && offset < p.size {
		if p.freed {
			return "a kernel used memory that has been freed, and that is none of its bindings"
		}
		return "" // It wrote to a constant.
	}
	// Several bindings may be parts of one allocation. Nothing tells which was meant, so the nearest is named.
	nearest := -1
	for i, b := range bindings {
		if g.bySegment[b.Segment] == p && (nearest < 0 || b.distance(offset) < bindings[nearest].distance(offset)) {
			nearest = i
		}
	}
	if nearest < 0 {
		return ""
	}
	b, side := bindings[nearest], "past the end"
	if offset < 0 {
		side = "before the start"
	}
	return fmt.Sprintf("a kernel used memory %s %s of binding %d, which has %s", fault.Bytes(b.distance(offset)), side, nearest, fault.Bytes(b.Length))
}

// distance returns how far outside the binding an offset in its segment lies.
func (b Binding) distance(offset int64) int64 { return max(b.Offset-offset, offset-b.Offset-b.Length) }
