package sched

// Counts are a domain's figures.
type Counts struct{ Steps, Unfinished, Sleepers int }

func (d *Domain) Counts() Counts {
	g := d.lock()
	defer g.unlock()
	return Counts{Steps: g.steps, Unfinished: g.ops.Len(), Sleepers: g.sleepers}
}

func (d *Domain) SharesLockWith(other *Domain) bool { return d.root() == other.root() }

// Abandon does now what the end of the call's context does in the background.
func (c *Call) Abandon() { c.abandon() }
