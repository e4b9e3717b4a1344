package vm

import (
	"unsafe"

	bc "github.com/ireerun/ireerun/internal/bytecode"
)

// bank is the slots, by byte offset.
type bank slots

func (s bank) u32(at uint32) *uint32  { return (*uint32)(unsafe.Add(s.base, at)) }
func (s bank) i32(at uint32) *int32   { return (*int32)(unsafe.Add(s.base, at)) }
func (s bank) f32(at uint32) *float32 { return (*float32)(unsafe.Add(s.base, at)) }
func (s bank) u64(at uint32) *uint64  { return (*uint64)(unsafe.Add(s.base, at)) }
func (s bank) i64(at uint32) *int64   { return (*int64)(unsafe.Add(s.base, at)) }

func (w *word) after(bytes int) *word { return (*word)(unsafe.Add(unsafe.Pointer(w), bytes)) }

// chosen returns the operand that a select picks. Both are read first, so that Go can choose without a branch.
func (w *word) chosen(condition uint32) uint32 {
	yes, no := w.b, w.c
	if condition != 0 {
		return yes
	}
	return no
}

// computeInGo runs words from w on. It stops at one that it cannot perform, or after a jump that leaves the fuel
// negative. It calls nothing, so that its variables stay in registers.
func computeInGo(w *word, fuel int, s bank) (end *word, left int) {
	for {
		switch w.op {
		case bc.ConstI32:
			*s.u32(w.dst) = w.a
		case bc.ConstI64:
			*s.u64(w.dst) = uint64(w.b)<<32 | uint64(w.a)
		case bc.SelectI32:
			*s.u32(w.dst) = *s.u32(w.chosen(*s.u32(w.a)))
		case bc.SelectI64:
			*s.u64(w.dst) = *s.u64(w.chosen(*s.u32(w.a)))

		case bc.AddI32:
			*s.u32(w.dst) = *s.u32(w.a) + *s.u32(w.b)
		case bc.SubI32:
			*s.u32(w.dst) = *s.u32(w.a) - *s.u32(w.b)
		case bc.MulI32:
			*s.u32(w.dst) = *s.u32(w.a) * *s.u32(w.b)
		case bc.FMAI32:
			*s.u32(w.dst) = *s.u32(w.a)**s.u32(w.b) + *s.u32(w.c)
		case bc.AndI32:
			*s.u32(w.dst) = *s.u32(w.a) & *s.u32(w.b)
		case bc.OrI32:
			*s.u32(w.dst) = *s.u32(w.a) | *s.u32(w.b)
		case bc.XorI32:
			*s.u32(w.dst) = *s.u32(w.a) ^ *s.u32(w.b)
		case bc.ShlI32:
			*s.u32(w.dst) = *s.u32(w.a) << (*s.u32(w.b) & 31)
		case bc.ShrI32S:
			*s.i32(w.dst) = *s.i32(w.a) >> (*s.u32(w.b) & 31)
		case bc.ShrI32U:
			*s.u32(w.dst) = *s.u32(w.a) >> (*s.u32(w.b) & 31)
		case bc.AddI64:
			*s.u64(w.dst) = *s.u64(w.a) + *s.u64(w.b)
		case bc.SubI64:
			*s.u64(w.dst) = *s.u64(w.a) - *s.u64(w.b)
		case bc.MulI64:
			*s.u64(w.dst) = *s.u64(w.a) * *s.u64(w.b)
		case bc.FMAI64:
			*s.u64(w.dst) = *s.u64(w.a)**s.u64(w.b) + *s.u64(w.c)
		case bc.AndI64:
			*s.u64(w.dst) = *s.u64(w.a) & *s.u64(w.b)
		case bc.OrI64:
			*s.u64(w.dst) = *s.u64(w.a) | *s.u64(w.b)
		case bc.XorI64:
			*s.u64(w.dst) = *s.u64(w.a) ^ *s.u64(w.b)
		case bc.ShlI64:
			*s.u64(w.dst) = *s.u64(w.a) << (*s.u32(w.b) & 63)
		case bc.ShrI64S:
			*s.i64(w.dst) = *s.i64(w.a) >> (*s.u32(w.b) & 63)
		case bc.ShrI64U:
			*s.u64(w.dst) = *s.u64(w.a) >> (*s.u32(w.b) & 63)
		case bc.DivI32S, bc.DivI32U, bc.RemI32S, bc.RemI32U: // Signs and faults are left to slots.divide.
			a, b := *s.i32(w.a), *s.i32(w.b)
			if a < 0 || b <= 0 {
				return w, fuel
			}
			if w.op == bc.DivI32S || w.op == bc.DivI32U {
				*s.u32(w.dst) = uint32(a) / uint32(b)
			} else {
				*s.u32(w.dst) = uint32(a) % uint32(b)
			}
		case bc.DivI64S, bc.DivI64U, bc.RemI64S, bc.RemI64U:
			a, b := *s.i64(w.a), *s.i64(w.b)
			if a < 0 || b <= 0 {
				return w, fuel
			}
			if w.op == bc.DivI64S || w.op == bc.DivI64U {
				*s.u64(w.dst) = uint64(a) / uint64(b)
			} else {
				*s.u64(w.dst) = uint64(a) % uint64(b)
			}
		case copyWide:
			*s.u64(w.dst) = *s.u64(w.a)
		case copyNarrow:
			*s.u32(w.dst) = *s.u32(w.a)
		case bc.ExtI32I64S:
			*s.i64(w.dst) = int64(*s.i32(w.a))
		case bc.ExtI32I64U:
			*s.u64(w.dst) = uint64(*s.u32(w.a))

		case bc.AddF32:
			*s.f32(w.dst) = *s.f32(w.a) + *s.f32(w.b)
		case bc.SubF32:
			*s.f32(w.dst) = *s.f32(w.a) - *s.f32(w.b)
		case bc.MulF32:
			*s.f32(w.dst) = *s.f32(w.a) * *s.f32(w.b)
		case bc.DivF32:
			*s.f32(w.dst) = *s.f32(w.a) / *s.f32(w.b)
		case bc.FMAF32: // The conversion forbids fusing, so that every CPU gives the same result.
			*s.f32(w.dst) = float32(*s.f32(w.a)**s.f32(w.b)) + *s.f32(w.c)
		case bc.CmpEQI32:
			*s.u32(w.dst) = truth(*s.u32(w.a) == *s.u32(w.b))
		case bc.CmpNEI32:
			*s.u32(w.dst) = truth(*s.u32(w.a) != *s.u32(w.b))
		case bc.CmpLTI32S:
			*s.u32(w.dst) = truth(*s.i32(w.a) < *s.i32(w.b))
		case bc.CmpLTI32U:
			*s.u32(w.dst) = truth(*s.u32(w.a) < *s.u32(w.b))
		case bc.CmpNZI32:
			*s.u32(w.dst) = truth(*s.u32(w.a) != 0)
		case bc.CmpEQI64:
			*s.u32(w.dst) = truth(*s.u64(w.a) == *s.u64(w.b))
		case bc.CmpNEI64:
			*s.u32(w.dst) = truth(*s.u64(w.a) != *s.u64(w.b))
		case bc.CmpLTI64S:
			*s.u32(w.dst) = truth(*s.i64(w.a) < *s.i64(w.b))
		case bc.CmpLTI64U:
			*s.u32(w.dst) = truth(*s.u64(w.a) < *s.u64(w.b))
		case bc.CmpNZI64:
			*s.u32(w.dst) = truth(*s.u64(w.a) != 0)
		case bc.Branch, bc.CondBranch:
			if w.op == bc.CondBranch && truth(*s.u32(w.dst) != 0) != w.b {
				break
			}
			fuel -= int(w.c)
			w = w.after(int(int32(w.a)))
			if fuel < 0 {
				return w, fuel
			}
			continue
		default:
			return w, fuel
		}
		w = w.after(wordSize)
	}
}

func truth(condition bool) uint32 {
	if condition {
		return 1
	}
	return 0
}
