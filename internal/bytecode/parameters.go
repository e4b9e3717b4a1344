package bytecode

import "slices"

// The compilers that may fill holes among the parameters all write this version.
const holesFilledIn = 15

// placeParameters finds the registers of the arguments. They fill each bank in order, and aligning a 64-bit one may
// leave a hole. Compilers up to 3.4 put a later 32-bit argument there, and the file does not say which compiler wrote
// it. But only their code can read a hole before writing it.
func (d *decoder) placeParameters() {
	f := d.f
	if len(f.Signature.Args) >= moveBit {
		d.fail("the function has %d arguments", len(f.Signature.Args))
		return
	}
	var holes []uint16
	f.Parameters, holes = place(f.Signature.Args, false)
	const mostExamined = 8
	examined := holes[:min(len(holes), mostExamined)]
	if f.Module.Major == holesFilledIn && slices.ContainsFunc(examined, f.readsOnEntry) {
		f.Parameters, _ = place(f.Signature.Args, true)
	}
	for _, parameter := range f.Parameters {
		f.reserve(parameter)
	}
}

func place(letters string, fillHoles bool) (parameters []Operand, holes []uint16) {
	var slot, ref uint16
	for i := range len(letters) {
		parameter := Operand{Class: ClassOf(letters[i])}
		switch {
		case parameter.Class == Ref:
			parameter.Index = ref
			ref++
		case parameter.Class == Wide:
			if slot%2 == 1 {
				holes = append(holes, slot)
				slot++
			}
			parameter.Index = slot
			slot += 2
		case fillHoles && len(holes) > 0:
			parameter.Index = holes[0]
			holes = holes[1:]
		default:
			parameter.Index = slot
			slot++
		}
		parameters = append(parameters, parameter)
	}
	return parameters, holes
}

// readsOnEntry reports whether some path from the entry reads a slot before it writes it.
func (f *Function) readsOnEntry(slot uint16) bool {
	covers := func(o Operand) bool { return o.Covers(slot) }
	seen := make([]bool, len(f.Code))
	for pending := []uint32{0}; len(pending) > 0; {
		pc := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if seen[pc] {
			continue
		}
		seen[pc] = true
		in := &f.Code[pc]
		switch site := f.Site(in); {
		case slices.ContainsFunc(f.Reads(in), covers):
			return true
		case slices.ContainsFunc(f.Writes(in), covers):
		case site != nil:
			pending = append(pending, site.Next)
		case !in.Op.EndsBlock():
			pending = append(pending, pc+1)
		}
		for _, edge := range f.Outgoing(in) {
			first := slices.IndexFunc(edge.Moves, func(m Move) bool {
				return covers(m.From) || covers(Operand{Index: m.To, Class: m.From.Class})
			})
			if first < 0 {
				pending = append(pending, edge.Target)
			} else if covers(edge.Moves[first].From) {
				return true
			}
		}
	}
	return false
}
