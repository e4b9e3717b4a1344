package conformance

import "fmt"

// bindingAlignment returns what the compiler aligns bindings to, or more if the device needs that.
func (s *session) bindingAlignment() int { return max(64, int(s.info.Limits.BindingAlignment)) }

func dispatchChecks() []check {
	return []check{
		{"dispatch/arguments", "a kernel gets its constants and bindings, each in order", checkArguments},
		{"dispatch/offsets", "a binding starts at its range's offset, and several may lie in one buffer", checkOffsets},
		{"dispatch/many-arguments", "a kernel gets all its constants and bindings", checkManyArguments},
		{"dispatch/grids", "each workgroup of a grid runs exactly once, with its id and the grid's size", checkGrids},
		{"dispatch/long-grids", "any grid within the declared limits runs", checkLongGrids},
		{
			"dispatch/barriers",
			"a command after a Barrier sees the effects of every workgroup and transfer before it",
			checkDispatchBarriers,
		},
		{"dispatch/side-by-side", "all the commands between two barriers run, each with its own arguments", checkSideBySide},
		{"dispatch/indirect", "a grid that earlier commands computed can be read back and then run", checkIndirect},
		{
			"dispatch/reuse",
			"a driver keeps no part of a submission, since the same commands come again with other bindings",
			checkReuse,
		},
	}
}

func checkArguments(s *session) {
	a, b, out := s.buffer("a", 400), s.buffer("b", 400), s.buffer("out", 404)
	for _, constants := range [][]uint32{{3, 10}, {0xffffffff, 0x80000001}} {
		s.verify(dispatch(scaleAdd, row(100), constants, a.all(), b.all(), out.all()))
	}
}

func checkOffsets(s *session) {
	aligned := s.bindingAlignment()
	all := s.buffer("all", 64*aligned)
	for _, at := range [][3]int{{1, 2, 3}, {63, 0, 17}, {5, 5, 9}} {
		part := func(i int) span { return all.at(at[i]*aligned, aligned) }
		s.verify(dispatch(scaleAdd, row(aligned/4), []uint32{7, 1}, part(0), part(1), part(2)))
	}
}

func checkManyArguments(s *session) {
	var constants []uint32
	var bindings []span
	for i := range scatter.bindings {
		constants = append(constants, 0x01010101*uint32(i+1))
		bindings = append(bindings, s.buffer(fmt.Sprintf("out%d", i), 16).all())
	}
	s.verify(dispatch(scatter, row(3), constants, bindings...))
}

func checkGrids(s *session) {
	out := s.buffer("out", 16<<10)
	for _, grid := range [][3]uint32{{1, 1, 1}, {2, 1, 1}, {1, 2, 1}, {1, 1, 2}, {7, 5, 3}, {3, 5, 7}, {257, 3, 2}, {1, 61, 59}} {
		s.verify(dispatch(mark, grid, nil, out.all()))
	}
}

func checkLongGrids(s *session) {
	const past16Bits = 70000
	out := s.buffer("out", 4*past16Bits)
	for axis := range 3 {
		grid := [3]uint32{1, 1, 1}
		grid[axis] = s.longest(axis, past16Bits)
		s.verify(dispatch(mark, grid, nil, out.all()))
	}
}

func checkDispatchBarriers(s *session) {
	for _, count := range []int{1, 50, 5000} {
		a := s.buffer(fmt.Sprint("a", count), 4*count)
		b := s.buffer(fmt.Sprint("b", count), 4*count)
		commands := []command{fill(a.all(), 1, 0, 0, 0), barrier, dispatch(mark, row(count), nil, a.all()), barrier}
		for range 10 {
			commands = append(commands,
				dispatch(reverse, row(count), nil, a.all(), b.all()), barrier,
				dispatch(scaleAdd, row(count), []uint32{3, 1}, b.all(), b.all(), a.all()), barrier,
				copyTo(b.all(), a.all()), barrier,
				dispatch(reverse, row(count), nil, b.all(), a.all()), barrier)
		}
		s.verify(commands...)
	}
}

func checkSideBySide(s *session) {
	aligned := s.bindingAlignment()
	const count = 300
	out := s.buffer("out", count*aligned)
	var commands []command
	for i := range count {
		commands = append(commands, dispatch(churn, row(1+i%16), []uint32{uint32(i)}, out.at(i*aligned, aligned)))
	}
	s.verify(commands...)
}

func checkIndirect(s *session) {
	aligned := s.bindingAlignment()
	counts, out := s.buffer("counts", 2*aligned), s.buffer("out", 4096)
	grid := counts.at(aligned, 12)
	run := indirect(mark, grid, out.all())
	s.verify(update(grid, encode(7, 5, 3)), barrier, run)
	s.verify(fill(grid, 2, 0, 0, 0), barrier, run, barrier, dispatch(mark, row(3), nil, grid), barrier, run)
	s.verify(update(grid, encode(7, 0, 3)), barrier, run)
}

func checkReuse(s *session) {
	const count = 32
	slot := func(i int) span { return span{slot: i, length: 4 * count} }
	fixed := s.buffer("fixed", 4*count)
	commands := []command{
		dispatch(scaleAdd, row(count), []uint32{5, 9}, slot(0), fixed.all(), slot(1)), barrier,
		copyTo(slot(0), slot(1)), barrier, fill(span{slot: 1, length: 8}, 0x5a),
	}
	recording := s.record(commands...)
	buffers := []*buffer{s.buffer("a", 4*count), s.buffer("b", 4*count), s.buffer("c", 4*count)}
	for i := range 6 {
		table := []*buffer{buffers[i%3], buffers[(i+1)%3]}
		s.must("running a recording", s.submit(s.ctx, recording, nil, table...).Wait(s.ctx))
		for _, c := range commands {
			c.apply(table)
		}
		s.compare(fmt.Sprintf("run %d of one recording, with %s and %s in its slots", i+1, table[0].name, table[1].name))
	}
}
