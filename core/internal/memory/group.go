package memory

import "sync/atomic"

// Group gives devices one budget, although only the first of them to start can tell how large that is.
type Group struct{ budget atomic.Pointer[Budget] }

// Join returns the group's budget, which is own if the group has none yet. So does a nil group.
func (g *Group) Join(own *Budget) *Budget {
	if g == nil || g.budget.CompareAndSwap(nil, own) {
		return own
	}
	return g.budget.Load()
}

// Usage returns the bytes that are in use, and the limit. Both are zero until a device has joined.
func (g *Group) Usage() (inUse, limit int64) {
	budget := g.budget.Load()
	if budget == nil {
		return 0, 0
	}
	return budget.inUse(), budget.limit
}
