package tensor

func divideUp(a, b int) int { return (a + b - 1) / b }

func roundUp(a, unit int) int { return divideUp(a, unit) * unit }

// division cuts a range into pieces of whole units, as even as they can be.
type division struct{ total, unit, pieces int }

// divide makes about so many pieces, none of them empty. The total is above 0.
func divide(total, unit, pieces int) division {
	return division{total: total, unit: unit, pieces: max(min(pieces, divideUp(total, unit)), 1)}
}

func (d division) piece(index int) (first, count int) {
	units := divideUp(d.total, d.unit)
	each, extra := units/d.pieces, units%d.pieces
	first = (index*each + min(index, extra)) * d.unit
	if index < extra {
		each++
	}
	return first, min(each*d.unit, d.total-first)
}

// largest is in whole units, so it may pass the total.
func (d division) largest() int { return divideUp(divideUp(d.total, d.unit), d.pieces) * d.unit }

// partFloats is how many floats a simple pass takes in one part: a few microseconds' worth.
const partFloats = 8 << 10

// divideWork cuts a range whose elements each cost so many floats into parts of about partFloats.
func divideWork(total, unit, cost int) division {
	return divide(total, unit, divideUp(times(total, cost), partFloats))
}
