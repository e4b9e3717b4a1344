package command

import (
	"cmp"
	"slices"
	"sort"

	"github.com/ireerun/ireerun/core/internal/link"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/status"
)

// stage is a range that the engine cannot use where it is, and the copies through which it can.
type stage struct {
	access
	original memory.Range
	// copies lead away from the original. The last is what the commands use.
	copies []memory.Range
}

// hop returns the two ends of the move into copies[i].
func (s *stage) hop(i int) (near, far memory.Range) {
	if i == 0 {
		return s.original, s.copies[0]
	}
	return s.copies[i-1], s.copies[i]
}

// chain divides a step into several that each wait for the one before.
type chain struct{ rest sched.Step }

func (c *chain) next() sched.Step {
	step := c.rest
	step.Signal = step.Call.MakeFence(new(sched.Timeline), step.Origin)
	c.rest.Wait = step.Signal
	return step
}

// check returns why no more steps should be made. One submission can stand for millions.
func (c *chain) check() error {
	call := c.rest.Call
	return cmp.Or(status.FromContext(call.Context), call.Quota.Check())
}

// submitInSteps is the slow way, for commands that use another device's memory or that need several processes:
// copy in, run each process's share, copy out.
func (r *Recording) submitInSteps(whole sched.Step, table []memory.Range) error {
	e, stages, steps := r.engine, r.findStages(table), chain{whole}
	defer releaseCopies(stages)
	byBlock := map[*memory.Block][]*stage{}
	for _, s := range stages {
		byBlock[s.original.Block] = append(byBlock[s.original.Block], s)
		if err := steps.check(); err != nil {
			return err
		}
		if err := e.allocateCopies(steps.rest, s); err != nil {
			return err
		}
		for i := range s.copies {
			near, far := s.hop(i)
			if err := e.copyBetweenDevices(steps.next(), far, near); err != nil {
				return err
			}
		}
	}
	for rest := r.commands; len(rest) > 0; {
		if err := steps.check(); err != nil {
			return err
		}
		share := rest[:countOnOneLink(rest)]
		if err := e.Once(steps.next(), func(part *Recording) error { return part.replay(share, table, byBlock) }); err != nil {
			return err
		}
		rest = rest[len(share):]
	}
	for _, s := range stages {
		if !s.written {
			continue
		}
		if err := steps.check(); err != nil {
			return err
		}
		for i := range slices.Backward(s.copies) {
			near, far := s.hop(i)
			if err := e.copyBetweenDevices(steps.next(), near, far); err != nil {
				return err
			}
		}
	}
	return steps.rest.Barrier()
}

func releaseCopies(stages []*stage) {
	for _, s := range stages {
		for _, r := range s.copies {
			r.Block.Release()
		}
	}
}

// findStages returns the ranges to stage, with those that overlap merged so that the commands see one copy of each byte.
func (r *Recording) findStages(table []memory.Range) []*stage {
	var all []*stage
	foreign := map[*memory.Block]bool{}
	for i := range r.commands {
		c := &r.commands[i]
		for j, operand := range c.operands {
			s := &stage{access: c.access(j), original: operand.resolve(table)}
			block := s.original.Block
			if s.dispatched && !block.ReadOnly() {
				s.written = true // A binding does not say whether it is written.
			}
			if !block.UsableBy(r.engine.Memory, s.dispatched) {
				foreign[block] = true
			}
			all = append(all, s)
		}
	}
	all = slices.DeleteFunc(all, func(s *stage) bool { return !foreign[s.original.Block] })
	slices.SortFunc(all, func(a, b *stage) int {
		bySegment := cmp.Compare(a.original.Block.Segment().ID, b.original.Block.Segment().ID)
		return cmp.Or(bySegment, cmp.Compare(a.original.Offset, b.original.Offset))
	})
	var merged []*stage
	for _, s := range all {
		if len(merged) == 0 || !merged[len(merged)-1].absorb(s) {
			merged = append(merged, s)
		}
	}
	return merged
}

// absorb extends s over a stage that starts inside it, and reports whether next is one.
func (s *stage) absorb(next *stage) bool {
	whole := &s.original
	if whole.Block != next.original.Block || next.original.Offset >= whole.Offset+max(whole.Length, 1) {
		return false
	}
	whole.Length = max(whole.End(), next.original.End()) - whole.Offset
	s.add(next.access)
	return true
}

// allocateCopies gives a stage host memory that both devices can reach, and then this one's own, as far as need be.
// The copies are first used by the step.
func (e *Engine) allocateCopies(step sched.Step, s *stage) error {
	if err := s.original.Err(); err != nil {
		return err
	}
	var heaps []*memory.Heap
	if block := s.original.Block; !block.UsableBy(e.Memory, false) {
		heaps = append(heaps, block.Pool().Heap(memory.Staging))
	}
	if s.dispatched && e.Info.Private {
		heaps = append(heaps, e.Memory.Heap(memory.Ordinary))
	}
	after := step.Call.ClockAt(step.Wait)
	for _, heap := range heaps {
		r, err := heap.Allocate(step.Call.Context, s.original.Length, &after)
		if err != nil {
			return err
		}
		s.copies = append(s.copies, r)
	}
	return nil
}

// copyBetweenDevices queues a copy on the device that can reach both ends.
func (e *Engine) copyBetweenDevices(step sched.Step, target, source memory.Range) error {
	for _, end := range [...]memory.Range{target, source} {
		if !end.Block.UsableBy(e.Memory, false) {
			return end.Block.Pool().Transfers().Copy(step, target, source)
		}
	}
	return e.Copy(step, target, source)
}

// countOnOneLink returns how many commands from the start one process can run.
func countOnOneLink(commands []command) int {
	var first *link.Link
	for i := range commands {
		e := commands[i].executable
		if e == nil {
			continue
		}
		if first == nil {
			first = e.link
		}
		if e.link != first {
			return i
		}
	}
	return len(commands)
}

// replay records commands again, with their slots filled and their staged ranges replaced.
func (r *Recording) replay(commands []command, table []memory.Range, stages map[*memory.Block][]*stage) error {
	for _, c := range commands {
		c.operands = slices.Clone(c.operands)
		for i, operand := range c.operands {
			used := operand.resolve(table)
			c.operands[i] = Operand{Range: stagedRange(used, stages[used.Block])}
		}
		if err := r.add(c); err != nil {
			return err
		}
	}
	return nil
}

// stagedRange returns where the commands find a range: in a stage's last copy, or else in place.
// The stages are those of its block, in order.
func stagedRange(used memory.Range, stages []*stage) memory.Range {
	first := sort.Search(len(stages), func(i int) bool { return used.End() <= stages[i].original.End() })
	for _, s := range stages[first:] {
		whole := s.original
		if whole.Offset > used.Offset {
			break
		}
		if len(s.copies) > 0 {
			last := s.copies[len(s.copies)-1]
			return memory.Range{Block: last.Block, Offset: last.Offset + used.Offset - whole.Offset, Length: used.Length}
		}
	}
	return used
}
