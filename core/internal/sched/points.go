package sched

import (
	"fmt"
	"slices"
)

// Point is a value on a timeline.
type Point struct {
	Semaphore *Semaphore
	Value     uint64
}

func (p Point) String() string {
	s := p.Semaphore
	switch {
	case s.site != nil:
		return "the fence made in " + s.site.String()
	case s.maker != nil:
		return "the signal fence of " + s.maker.name
	default:
		return fmt.Sprintf("value %d of semaphore %q", p.Value, s.name)
	}
}

// Points is a fence: at most one point of each timeline. It is never changed once made.
type Points []Point

// Join returns the fence that is reached when both are. To join many, append them all and use [Points.Compact].
func (p Points) Join(other Points) Points {
	if len(p) == 0 {
		return other
	}
	if len(other) == 0 {
		return p
	}
	return slices.Concat(p, other).Compact()
}

// Compact makes a fence of any list of points, in place: it keeps the highest point of each timeline.
func (p Points) Compact() Points {
	const fewEnoughToScan = 8
	var places map[*Semaphore]int
	if len(p) > fewEnoughToScan {
		places = make(map[*Semaphore]int, len(p))
	}
	kept := p[:0]
	for _, point := range p {
		place, found := places[point.Semaphore]
		if places == nil {
			place = slices.IndexFunc(kept, func(other Point) bool { return other.Semaphore == point.Semaphore })
			found = place >= 0
		}
		if found {
			kept[place].Value = max(kept[place].Value, point.Value)
			continue
		}
		if places != nil {
			places[point.Semaphore] = len(kept)
		}
		kept = append(kept, point)
	}
	return kept
}

// lock merges the domains of a fence that is not empty, and locks the result.
func (p Points) lock() *graph {
	d := p[0].Semaphore.domain
	d.include(p[1:])
	return d.lock()
}

// Query reports whether the fence is reached, or the cause of its failure.
func (p Points) Query() (bool, error) {
	if len(p) == 0 {
		return true, nil
	}
	g := p.lock()
	defer g.unlock()
	g.poll()
	return p.state()
}

// Signal reaches the fence from the host. Nothing changes if any of its points is reached already or has failed.
func (p Points) Signal() error {
	if len(p) == 0 {
		return nil
	}
	g := p.lock()
	defer g.unlock()
	if err := p.checkSignal(); err != nil {
		return err
	}
	g.resolve(p, nil)
	return nil
}

// Fail fails the fence from the host.
func (p Points) Fail(cause error) {
	if len(p) == 0 {
		return
	}
	g := p.lock()
	defer g.unlock()
	for _, point := range p {
		// A timeline stays good up to its value, so a point that is behind fails it from the next one.
		from := max(point.Value, point.Semaphore.value+1)
		g.fail(Point{point.Semaphore, from}, cause)
	}
}
