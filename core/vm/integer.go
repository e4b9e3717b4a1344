package vm

import (
	"math"
	"math/bits"

	bc "github.com/ireerun/ireerun/internal/bytecode"
	"github.com/ireerun/ireerun/internal/status"
)

// divide performs an integer division or remainder.
func (s slots) divide(in *bc.Instruction) error {
	dst, a, b := in.Dst, in.Arg[0], in.Arg[1]
	byZero := *s.u32(b) == 0
	if wide := in.Op >= bc.DivI64S; wide {
		byZero = *s.u64(b) == 0
	}
	if byZero {
		return status.Errorf(status.InvalidArgument, "integer division by zero in vm.%s", in.Op.Name())
	}
	switch in.Op {
	case bc.DivI32S:
		if *s.i32(b) == -1 && *s.i32(a) == math.MinInt32 {
			return divisionOverflow(in.Op, math.MinInt32)
		}
		*s.i32(dst) = *s.i32(a) / *s.i32(b)
	case bc.DivI32U:
		*s.u32(dst) = *s.u32(a) / *s.u32(b)
	case bc.RemI32S:
		*s.i32(dst) = *s.i32(a) % *s.i32(b)
	case bc.RemI32U:
		*s.u32(dst) = *s.u32(a) % *s.u32(b)
	case bc.DivI64S:
		if *s.i64(b) == -1 && *s.i64(a) == math.MinInt64 {
			return divisionOverflow(in.Op, math.MinInt64)
		}
		*s.i64(dst) = *s.i64(a) / *s.i64(b)
	case bc.DivI64U:
		*s.u64(dst) = *s.u64(a) / *s.u64(b)
	case bc.RemI64S:
		*s.i64(dst) = *s.i64(a) % *s.i64(b)
	case bc.RemI64U:
		*s.u64(dst) = *s.u64(a) % *s.u64(b)
	}
	return nil
}

func divisionOverflow(op bc.Op, dividend int64) error {
	return status.Errorf(status.OutOfRange, "integer overflow in vm.%s: %d divided by -1", op.Name(), dividend)
}

// integerOp performs in and reports true, if it is integer arithmetic.
func (s slots) integerOp(in *bc.Instruction) bool {
	dst, a, b := in.Dst, in.Arg[0], in.Arg[1]
	switch in.Op {
	case bc.NotI32:
		*s.u32(dst) = ^*s.u32(a)
	case bc.AbsI32:
		*s.i32(dst) = max(*s.i32(a), -*s.i32(a))
	case bc.CtlzI32:
		*s.u32(dst) = uint32(bits.LeadingZeros32(*s.u32(a)))
	case bc.MinI32S:
		*s.i32(dst) = min(*s.i32(a), *s.i32(b))
	case bc.MinI32U:
		*s.u32(dst) = min(*s.u32(a), *s.u32(b))
	case bc.MaxI32S:
		*s.i32(dst) = max(*s.i32(a), *s.i32(b))
	case bc.MaxI32U:
		*s.u32(dst) = max(*s.u32(a), *s.u32(b))
	case bc.NotI64:
		*s.u64(dst) = ^*s.u64(a)
	case bc.AbsI64:
		*s.i64(dst) = max(*s.i64(a), -*s.i64(a))
	case bc.CtlzI64:
		*s.u64(dst) = uint64(bits.LeadingZeros64(*s.u64(a)))
	case bc.MinI64S:
		*s.i64(dst) = min(*s.i64(a), *s.i64(b))
	case bc.MinI64U:
		*s.u64(dst) = min(*s.u64(a), *s.u64(b))
	case bc.MaxI64S:
		*s.i64(dst) = max(*s.i64(a), *s.i64(b))
	case bc.MaxI64U:
		*s.u64(dst) = max(*s.u64(a), *s.u64(b))
	case bc.TruncI32I8, bc.ExtI8I32U:
		*s.u32(dst) = uint32(uint8(*s.u32(a)))
	case bc.TruncI32I16, bc.ExtI16I32U:
		*s.u32(dst) = uint32(uint16(*s.u32(a)))
	case bc.ExtI8I32S:
		*s.i32(dst) = int32(int8(*s.i32(a)))
	case bc.ExtI16I32S:
		*s.i32(dst) = int32(int16(*s.i32(a)))
	default:
		return false
	}
	return true
}

// conversionOp performs in and reports true, if it converts to or from a float.
func (s slots) conversionOp(in *bc.Instruction) bool {
	dst, a := in.Dst, in.Arg[0]
	switch in.Op {
	case bc.CastSI32F32:
		*s.f32(dst) = float32(*s.i32(a))
	case bc.CastUI32F32:
		*s.f32(dst) = float32(*s.u32(a))
	case bc.CastSI64F32:
		*s.f32(dst) = float32(*s.i64(a))
	case bc.CastUI64F32:
		*s.f32(dst) = float32(*s.u64(a))
	case bc.CastSI32F64:
		*s.f64(dst) = float64(*s.i32(a))
	case bc.CastUI32F64:
		*s.f64(dst) = float64(*s.u32(a))
	case bc.CastSI64F64:
		*s.f64(dst) = float64(*s.i64(a))
	case bc.CastUI64F64:
		*s.f64(dst) = float64(*s.u64(a))
	case bc.CastF32SI32, bc.CastF32UI32:
		*s.u32(dst) = uint32(rounded(float64(*s.f32(a))))
	case bc.CastF64SI32, bc.CastF64UI32:
		*s.u32(dst) = uint32(rounded(float64(float32(*s.f64(a))))) // Stock IREE narrows first too.
	case bc.CastF32SI64:
		*s.i64(dst) = rounded(float64(*s.f32(a)))
	case bc.CastF64SI64:
		*s.i64(dst) = rounded(*s.f64(a))
	case bc.CastF32UI64:
		*s.u64(dst) = roundedUnsigned(float64(*s.f32(a)))
	case bc.CastF64UI64:
		*s.u64(dst) = roundedUnsigned(*s.f64(a))
	case bc.TruncF64F32:
		*s.f32(dst) = float32(*s.f64(a))
	case bc.ExtF32F64:
		*s.f64(dst) = float64(*s.f32(a))
	default:
		return false
	}
	return true
}

// rounded rounds halves away from zero. What does not fit gives the least integer on every CPU, as it does on x86-64.
func rounded(x float64) int64 {
	if math.Abs(x) < 1<<63 {
		return int64(math.Round(x))
	}
	return math.MinInt64
}

func roundedUnsigned(x float64) uint64 {
	if x >= 1<<63 && x < 1<<64 {
		return uint64(x)
	}
	return uint64(rounded(x))
}
