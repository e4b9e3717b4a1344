package vm

import (
	"math"

	bc "github.com/ireerun/ireerun/internal/bytecode"
)

// floatOp performs in and reports true, if it is float arithmetic or a comparison.
// An f32 is computed as an f64 and rounded once.
func (s slots) floatOp(in *bc.Instruction) bool {
	layout := in.Op.Layout()
	var x, y float64
	switch layout {
	case "f>f", "f>i":
		x = float64(*s.f32(in.Arg[0]))
	case "ff>f", "ff>i":
		x, y = float64(*s.f32(in.Arg[0])), float64(*s.f32(in.Arg[1]))
	case "F>F", "F>i":
		x = *s.f64(in.Arg[0])
	case "FF>F", "FF>i":
		x, y = *s.f64(in.Arg[0]), *s.f64(in.Arg[1])
	case "fI>f":
		*s.f32(in.Dst) = float32(integerPower(float64(*s.f32(in.Arg[0])), *s.i64(in.Arg[1])))
		return true
	case "FI>F":
		*s.f64(in.Dst) = integerPower(*s.f64(in.Arg[0]), *s.i64(in.Arg[1]))
		return true
	case "FFF>F": // The conversion forbids fusing, so that every CPU gives the same result.
		*s.f64(in.Dst) = float64(*s.f64(in.Arg[0])**s.f64(in.Arg[1])) + *s.f64(in.Arg[2])
		return true
	default:
		return false
	}
	switch lastLetter(in) {
	case 'f':
		*s.f32(in.Dst) = float32(floatFunction(in.Op, x, y))
	case 'F':
		*s.f64(in.Dst) = floatFunction(in.Op, x, y)
	default:
		holds, isComparison := compare(in.Op, x, y)
		if !isComparison {
			return false
		}
		*s.u32(in.Dst) = truth(holds)
	}
	return true
}

func floatFunction(op bc.Op, x, y float64) float64 {
	switch op {
	case bc.AddF32, bc.AddF64:
		return x + y
	case bc.SubF32, bc.SubF64:
		return x - y
	case bc.MulF32, bc.MulF64:
		return x * y
	case bc.DivF32, bc.DivF64:
		return x / y
	case bc.RemF32, bc.RemF64:
		return math.Remainder(x, y)
	case bc.NegF32, bc.NegF64:
		return -x
	case bc.Atan2F32, bc.Atan2F64:
		return math.Atan2(x, y)
	case bc.PowF32, bc.PowF64:
		return math.Pow(x, y)
	case bc.ExpM1F32, bc.ExpM1F64:
		return math.Expm1(x)
	case bc.RsqrtF32, bc.RsqrtF64:
		return 1 / math.Sqrt(x)
	case bc.AbsF32, bc.AbsF64:
		return math.Abs(x)
	case bc.CeilF32, bc.CeilF64:
		return math.Ceil(x)
	case bc.FloorF32, bc.FloorF64:
		return math.Floor(x)
	case bc.RoundF32, bc.RoundF64:
		return math.Round(x)
	case bc.AtanF32, bc.AtanF64:
		return math.Atan(x)
	case bc.CosF32, bc.CosF64:
		return math.Cos(x)
	case bc.SinF32, bc.SinF64:
		return math.Sin(x)
	case bc.ExpF32, bc.ExpF64:
		return math.Exp(x)
	case bc.Exp2F32, bc.Exp2F64:
		return math.Exp2(x)
	case bc.LogF32, bc.LogF64:
		return math.Log(x)
	case bc.Log10F32, bc.Log10F64:
		return math.Log10(x)
	case bc.Log1pF32, bc.Log1pF64:
		return math.Log1p(x)
	case bc.Log2F32, bc.Log2F64:
		return math.Log2(x)
	case bc.SqrtF32, bc.SqrtF64:
		return math.Sqrt(x)
	case bc.TanhF32, bc.TanhF64:
		return math.Tanh(x)
	case bc.ErfF32, bc.ErfF64:
		return math.Erf(x)
	case bc.RoundF32Even, bc.RoundF64Even:
		return math.RoundToEven(x)
	case bc.MinF32, bc.MinF64:
		if y < x {
			return y
		}
	case bc.MaxF32, bc.MaxF64:
		if x < y {
			return y
		}
	}
	return x // The minimum or maximum, also if either is NaN.
}

// integerPower squares and multiplies, as stock IREE does, but does not cut the exponent to 32 bits.
func integerPower(x float64, n int64) float64 {
	power := 1.0
	for left := n; left != 0; left /= 2 {
		if left%2 != 0 {
			power *= x
		}
		x *= x
	}
	if n < 0 {
		return 1 / power
	}
	return power
}

func compare(op bc.Op, x, y float64) (holds, isComparison bool) {
	unordered := math.IsNaN(x) || math.IsNaN(y)
	switch op {
	case bc.CmpEQF32O, bc.CmpEQF64O:
		return x == y, true
	case bc.CmpEQF32U, bc.CmpEQF64U:
		return x == y || unordered, true
	case bc.CmpLTF32O, bc.CmpLTF64O:
		return x < y, true
	case bc.CmpLTF32U, bc.CmpLTF64U:
		return x < y || unordered, true
	case bc.CmpLTEF32O, bc.CmpLTEF64O:
		return x <= y, true
	case bc.CmpLTEF32U, bc.CmpLTEF64U:
		return x <= y || unordered, true
	case bc.CmpNEF32O, bc.CmpNEF64O, bc.CmpNEF32U, bc.CmpNEF64U:
		return x != y, true // In stock IREE the ordered form too holds for NaN.
	case bc.CmpNaNF32, bc.CmpNaNF64:
		return unordered, true
	}
	return false, false
}
