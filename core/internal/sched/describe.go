package sched

import "fmt"

const (
	// longestChain is how many waits of a deadlock are spelt out.
	longestChain = 6
	// longestWalk bounds the search for what a cancelled wait was held up by, so that cancelling a chain stays linear.
	longestWalk = 64
)

// describeDeadlock returns a sentence for each wait on a path that ends at a deadlock's root.
func describeDeadlock(path []*party) []string {
	var chain []string
	skipped := len(path) - longestChain
	for i := 0; i < len(path); i++ {
		if i == longestChain/2 && skipped > 1 {
			chain = append(chain, fmt.Sprintf("(%d more such waits)", skipped))
			i += skipped
		}
		wait := path[i]
		chain = append(chain, fmt.Sprintf("%s waits for %v, %s", wait.op.describe(), wait.point, explainWait(wait, i == len(path)-1)))
	}
	return chain
}

func explainWait(wait *party, isRoot bool) string {
	payer, maker := wait.point.payer(), wait.point.Semaphore.maker
	switch {
	case !payer.exists && maker == nil:
		return "which no call owes, and which the application can no longer signal"
	case !payer.exists:
		return fmt.Sprintf("which no queued work can signal, and %s has returned without doing so", maker.name)
	case payer.blocker == wait.op && wait.op.blocking && payer.call == wait.op.call:
		return "which no queued work can signal; only this same call could"
	case payer.call.wantsLock != nil && payer.blocker.blocking:
		return fmt.Sprintf("which %s is to signal, but that cannot begin until %s ends", payer.call.name, payer.call.wantsLock.holder.name)
	case isRoot:
		return fmt.Sprintf("which %s is to signal only after the waits above", payer.call.name)
	default:
		return fmt.Sprintf("which %s is to signal", payer.call.name)
	}
}

func (o *op) describe() string {
	switch {
	case o.call == nil:
		return "the application"
	case o.origin == nil:
		return o.call.name
	default:
		return o.origin.String()
	}
}

// describeBlocker says what o is waiting for in the end: a device, or a point that no work is on its way to.
func (g *graph) describeBlocker(o *op) string {
	var point Point
	var payer payer
	for range longestWalk {
		g.steps++
		if o.state == sent || o.state == ready {
			return o.queue.transport.Describe(o.id)
		}
		if o.ahead != nil {
			o = o.ahead
			continue
		}
		wait := o.firstPendingWait()
		if wait == nil {
			break
		}
		point = wait.point
		payer = point.payer()
		o = payer.blocker
		if o == nil {
			break
		}
	}
	switch {
	case point.Semaphore == nil:
		return "its fences"
	case payer.call != nil:
		return fmt.Sprintf("%v, which %s has not signalled", point, payer.call.name)
	case point.Semaphore.storedIn != nil && !point.Semaphore.exposed:
		return fmt.Sprintf("%v, which no call of its module has signalled", point)
	default:
		return fmt.Sprintf("%v, which the application has not signalled", point)
	}
}

func (o *op) firstPendingWait() *party {
	for wait := range o.pendingWaits {
		return wait
	}
	return nil
}
