package device

import (
	"cmp"
	"slices"

	"github.com/ireerun/ireerun/core/internal/sched"
)

// stage is a range that the session cannot use where it is, and the copies through which it can.
type stage struct {
	// hops starts with the range itself and ends with what the commands use.
	hops                []Range
	dispatched, written bool
}

// chain submits steps that each wait for the one before.
type chain struct {
	call   *sched.Call
	after  sched.Points
	origin sched.Origin
}

func (c *chain) add(s *Session, record func(*Recording) error) error {
	wait := c.after
	c.after = c.call.MakeFence(new(sched.Timeline), c.origin.Site)
	return s.Once(c.call, wait, c.after, c.origin, record)
}

// submitInSteps is the slow way, for commands that use another device's memory or that need several processes:
// copy in, run each process's share, copy out.
func (r *Recording) submitInSteps(call *sched.Call, wait, signal sched.Points, table []Range, origin sched.Origin) error {
	stages := r.findStages(table)
	defer func() {
		for _, st := range stages {
			for _, hop := range st.hops[1:] {
				hop.Block.Release()
			}
		}
	}()
	steps := &chain{call: call, after: wait, origin: origin}
	for _, st := range stages {
		if err := r.session.route(call, st); err != nil {
			return err
		}
		for i := 1; i < len(st.hops); i++ {
			if err := r.session.hop(steps, st.hops[i], st.hops[i-1]); err != nil {
				return err
			}
		}
	}
	for rest := r.commands; len(rest) > 0; {
		n := sameLink(rest)
		if err := steps.add(r.session, func(part *Recording) error { return part.replay(rest[:n], table, stages) }); err != nil {
			return err
		}
		rest = rest[n:]
	}
	for _, st := range stages {
		for i := len(st.hops) - 1; i > 0 && st.written; i-- {
			if err := r.session.hop(steps, st.hops[i-1], st.hops[i]); err != nil {
				return err
			}
		}
	}
	return call.Barrier(steps.after, signal, origin)
}

// findStages returns the ranges to stage, with those that overlap merged so that the commands see one copy of each byte.
func (r *Recording) findStages(table []Range) []*stage {
	var all []*stage
	foreign := map[*Block]bool{}
	for i := range r.commands {
		c := &r.commands[i]
		for j, operand := range c.operands {
			used := operand.resolve(table)
			dispatched, written := c.role(j)
			foreign[used.Block] = foreign[used.Block] || !used.Block.segment.usableBy(r.session, dispatched)
			// A binding does not say whether it is written.
			all = append(all, &stage{[]Range{used}, dispatched, written || dispatched && !used.Block.ReadOnly()})
		}
	}
	all = slices.DeleteFunc(all, func(st *stage) bool { return !foreign[st.hops[0].Block] })
	slices.SortFunc(all, func(a, b *stage) int {
		return cmp.Or(cmp.Compare(a.hops[0].Block.segment.id, b.hops[0].Block.segment.id), cmp.Compare(a.hops[0].Offset, b.hops[0].Offset))
	})
	var merged []*stage
	for _, st := range all {
		if len(merged) > 0 {
			last, next := merged[len(merged)-1], st.hops[0]
			if whole := &last.hops[0]; whole.Block == next.Block && next.Offset < whole.Offset+max(whole.Length, 1) {
				whole.Length = max(whole.Length, next.Offset+next.Length-whole.Offset)
				last.dispatched, last.written = last.dispatched || st.dispatched, last.written || st.written
				continue
			}
		}
		merged = append(merged, st)
	}
	return merged
}

// route allocates the hops of a stage: host memory that both devices can reach, then this one's own if need be.
func (s *Session) route(call *sched.Call, st *stage) error {
	source := st.hops[0]
	if err := source.Err(); err != nil {
		return err
	}
	add := func(owner *Session, placement Placement) error {
		hop, err := owner.Allocate(call.Context, source.Length, placement)
		if err == nil {
			st.hops = append(st.hops, hop)
		}
		return err
	}
	if !source.Block.segment.usableBy(s, false) {
		if err := add(source.Block.Session(), Staging); err != nil {
			return err
		}
	}
	if st.dispatched && s.Info.Private {
		return add(s, Ordinary)
	}
	return nil
}

// hop queues a copy on the device that can reach both ends.
func (s *Session) hop(steps *chain, target, source Range) error {
	for _, end := range []Range{target, source} {
		if !end.Block.segment.usableBy(s, false) {
			s = end.Block.Session()
			break
		}
	}
	return steps.add(s, func(r *Recording) error { return r.Copy(Operand{Range: target}, Operand{Range: source}) })
}

// sameLink returns how many commands from the start one process can run.
func sameLink(commands []command) int {
	var first *link
	for i := range commands {
		if e := commands[i].executable; e != nil {
			if first = cmp.Or(first, e.link); e.link != first {
				return i
			}
		}
	}
	return len(commands)
}

// replay records commands again, with their slots filled and their staged ranges replaced.
func (r *Recording) replay(commands []command, table []Range, stages []*stage) error {
	for _, c := range commands {
		c.operands = slices.Clone(c.operands)
		for i, operand := range c.operands {
			used := operand.resolve(table)
			for _, st := range stages {
				whole, last := st.hops[0], st.hops[len(st.hops)-1]
				if whole.Block == used.Block && whole.Offset <= used.Offset && used.Offset+used.Length <= whole.Offset+whole.Length {
					used = Range{last.Block, last.Offset + used.Offset - whole.Offset, used.Length}
					break
				}
			}
			c.operands[i] = Operand{Range: used}
		}
		if err := r.add(c); err != nil {
			return err
		}
	}
	return nil
}
