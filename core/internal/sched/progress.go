package sched

import "github.com/ireerun/ireerun/core/internal/container"

// VisitProgress shows the work of the domain that will end with no help from the application: first what plugins
// hold, then what waits only for that. It stops when visit returns false. callRunning says whether the work's call has
// yet to end. The domain is locked meanwhile, and its plugins are watched from then on.
func (d *Domain) VisitProgress(visit func(work Work, callRunning bool) bool) {
	g := d.lock()
	defer g.unlock()
	g.watch()
	g.mark++
	var found []*op
	show := func(o *op) bool {
		g.steps++
		found = append(found, o)
		return o.work == nil || visit(o.work, !o.call.ended)
	}
	for _, q := range g.queues {
		for _, list := range []*container.List[*op]{&q.sent, &q.ready} {
			for o := range list.All {
				if !show(o) {
					return
				}
			}
		}
	}
	for _, q := range g.queues {
		if q.line == nil {
			continue
		}
		for o := range q.line.ops.All {
			isHeld := o.queue == q && o.ahead != nil && o.pending == 0
			if isHeld && !show(o) {
				return
			}
		}
	}
	for i := 0; i < len(found); i++ {
		for wait := range found[i].dependents {
			g.steps++
			// A blocked caller may next wait for the application, so what it owes is not certain to come.
			if wait == nil || wait.op.state != waiting || wait.op.blocking {
				continue
			}
			o := wait.op
			if o.seenIn != g.mark {
				o.seenIn = g.mark
				o.waitsLeft = o.pending
			}
			o.waitsLeft--
			if o.waitsLeft == 0 && !show(o) {
				return
			}
		}
	}
}
